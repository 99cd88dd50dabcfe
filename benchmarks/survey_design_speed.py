"""CPU seconds of design-based estimates beside R survey's, and of the small-area EBLUP with its MSE.

The work is the total and the mean, overall and in five domains, of a stratified cluster sample. R needs
`Rscript` on the path. Imports are excluded on both sides.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from adjustedwalk.crawler import survey_table
from adjustedwalk.estimation import estimate_survey
from benchmarks.tables import print_header, print_row

DESIGN = {"weights": "w", "strata": "stratum", "clusters": "cluster", "fpc": "count", "domain": "region"}


def generate_sample(row_count, rng):
    clusters = rng.integers(2000, size=row_count)
    return pd.DataFrame(
        {
            "stratum": clusters // 20,
            "cluster": clusters,
            "count": 400,
            "region": rng.integers(5, size=row_count),
            "w": rng.uniform(10, 50, row_count).round(2),
            "y": (50 + rng.normal(size=2000)[clusters] + 5 * rng.normal(size=row_count)).round(2),
        }
    )


def measure_cpu_time(function, *arguments, **keywords):
    start_time = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start_time, result


def measure_small_areas(rng):
    """The dimensions are those of R sae's incomedata."""
    sample = pd.DataFrame(rng.integers(2, size=(17_199, 9)), columns=[f"x{index}" for index in range(9)])
    formula, areas = f"y ~ {' + '.join(sample.columns)}", rng.integers(52, size=len(sample))
    totals = pd.DataFrame({"area": range(52), "size": 100_000, **dict.fromkeys(sample.columns, 0.5)})
    sample = sample.assign(area=areas, y=rng.normal(size=52)[areas] + 4 * rng.normal(size=len(areas)))
    return min(
        measure_cpu_time(estimate_survey, sample, formula, domain="area", domain_totals=totals)[0]
        for _ in range(2)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rng = np.random.default_rng(0)
    sample = generate_sample(parser.parse_args().rows, rng)
    print(f"Small-area EBLUP and MSE, 17,199 responses in 52 areas: {measure_small_areas(rng):.3f} s\n")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sample.csv")
        sample[:20_000].to_csv(path, index=False)
        survey_table(path, "y ~ 1", **DESIGN)
        sample.to_csv(path, index=False)
        memory_time, result = measure_cpu_time(estimate_survey, sample, "y ~ 1", **DESIGN)
        file_time, _ = measure_cpu_time(survey_table, path, "y ~ 1", **DESIGN)
        if not shutil.which("Rscript"):
            print(f"In memory {memory_time:.2f} s, from CSV {file_time:.2f} s. R is not installed.")
            return
        command = ["Rscript", Path(__file__).with_suffix(".R"), path]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    read_time, rival_time, *expected = map(float, output.split())
    print_header("Input", "Ours, s", "R survey, s", "Times faster")
    for name, own, other in (
        ("In memory", memory_time, rival_time),
        ("CSV", file_time, read_time + rival_time),
    ):
        print_row(name, f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}")
    ordered = [*result.estimates[:2], *result.select("total")[1:], *result.select("mean")[1:]]
    actual = np.ravel([(estimate.value, estimate.se) for estimate in ordered])
    print(f"\nLargest relative difference from R: {np.abs(actual / expected - 1).max():.0e}")


if __name__ == "__main__":
    main()
