"""All of our estimates with intervals, beside rdstools' chain bootstrap of one mean, on the same walk."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from RDSTools import RDSdata, RDSmean

from adjustedwalk.crawler import Study, generate_network
from benchmarks.tables import print_table

STEPS, CHAINS = 3000, 10
"""The chain bootstrap resamples whole chains, so it needs several."""


def time_call(function):
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def build_recruitment_table(steps, groups):
    """Return one respondent per step, each of whom recruits the next with one coupon."""
    number = np.arange(len(steps))
    table = pd.DataFrame(
        {
            "person": number,
            "redeemed": pd.Series(number).astype(str).where(steps["step"] > 0),
            "issued": (number + 1).astype(str),
            "degree": (1 / steps["weight"]).round(),
            "journalist": (steps["id"].map(groups) == "journalist") * 1.0,
        }
    )
    return RDSdata(table, "person", "redeemed", ["issued"], "degree")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resamples", type=int, default=300, help="300 is rdstools' own default")
    resamples = parser.parse_args().resamples
    network = generate_network()
    groups = network.hidden["group"].set_axis(network.ids)
    with tempfile.TemporaryDirectory() as directory, Study(Path(directory, "study.db")) as study:
        study.crawl(network, steps=STEPS, chains=CHAINS)
        sheet = study.draw_labels(400).sheet
        study.import_labels(sheet.assign(group=sheet["id"].map(groups)))
        study.estimate()
        our_seconds, result = min((time_call(study.estimate) for _ in range(3)), key=lambda each: each[0])
        recruited = build_recruitment_table(study.tables().steps, groups)
    rival_seconds, _ = time_call(
        lambda: RDSmean(
            x="journalist", data=recruited, weight="WEIGHT", var_est="chain", resample_n=resamples
        )
    )
    print_table(
        [f"{STEPS:,} steps", "Seconds"],
        [
            [
                f"`Study.estimate`: {len(result.estimates)} estimates, read from the store",
                f"{our_seconds:.3f}",
            ],
            [
                f"rdstools: one mean, {resamples} resamples",
                f"{rival_seconds:.1f} ({rival_seconds / our_seconds:,.0f} times as long)",
            ],
        ],
    )


if __name__ == "__main__":
    main()
