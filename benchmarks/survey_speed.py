"""Fitting both AR and ND, with standard errors, beside the dense formula, spreg and R's spatialreg.

Times are CPU seconds with the data in memory. The last lines are the whole command on CSV files.
spatialreg needs `Rscript` on the path. A rival that passes the time limit is stopped.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from adjustedwalk.estimation.survey.models import fit_model
from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import KnownTies
from benchmarks.tables import print_header, print_row

from . import survey_dense
from .survey_networks import generate_power_law, generate_responses

MODELS = ("ar", "nd")


class Case:
    def __init__(self, size, count, seed):
        rng = np.random.default_rng(seed)
        self.ties, x = generate_power_law(size, 10, rng)
        self.design, self.y = np.column_stack([np.ones(size), x]), generate_responses(self.ties, x, rng)["ar"]
        self.sampled = rng.permutation(size) < count
        self.sample = np.flatnonzero(self.sampled)

    def write_files(self, directory, domain_count=0):
        people, ties = Path(directory, "people.csv"), Path(directory, "ties.csv")
        y, upper = np.where(self.sampled, self.y, np.nan), sparse.triu(self.ties)
        areas = {"area": np.random.default_rng(0).integers(domain_count, size=len(y))} if domain_count else {}
        pd.DataFrame({"x": self.design[:, 1], "y": y, **areas}).to_csv(people, index_label="id")
        pd.DataFrame({"source": upper.row, "target": upper.col}).to_csv(ties, index=False)
        return people, ties


def measure_cpu_time(workload, *arguments):
    start_time = time.process_time()
    strengths = workload(*arguments)
    return time.process_time() - start_time, *strengths


def fit_adjustedwalk(case):
    known = KnownTies(ties=case.ties, sampled=case.sampled)
    population = SurveyPopulation(design=case.design, sample=case.sample, known=known)
    return [fit_model(model, population, case.y[case.sample]).parameters[-1].value for model in MODELS]


def fit_dense(case):
    averaging, y = survey_dense.normalize_rows(case.ties.toarray()), case.y[case.sample]
    return [survey_dense.compute_eblup(model, averaging, case.design, case.sample, y)[0] for model in MODELS]


def _run_spreg(case, sender):
    import libpysal
    import spreg

    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        rows = np.split(case.ties.indices, case.ties.indptr[1:-1])
        weights = libpysal.weights.W({person: row.tolist() for person, row in enumerate(rows)})
        weights.transform = "r"
        data = case.y[:, None], case.design[:, 1:], weights
        sender.send(
            measure_cpu_time(
                lambda: [spreg.ML_Lag(*data, method="LU").rho, spreg.ML_Error(*data, method="LU").lam]
            )
        )


def fit_spreg(case, timeout):
    receiver, sender = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_run_spreg, args=(case, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else None
    finally:
        process.kill()


def fit_spatialreg(case, method, timeout):
    with tempfile.TemporaryDirectory() as directory:
        command = [
            "Rscript",
            Path(__file__).with_name("survey_spatialreg.R"),
            *case.write_files(directory),
            method,
        ]
        try:
            process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            return None
    return tuple(map(float, process.stdout.split()))


def format_row(workload, rival, own, other, timeout):
    if other is None:
        return workload, rival, f"{own[0]:.3f}", f"stopped after {timeout} s of wall time", "-", "-"
    difference = np.abs(np.subtract(own[1:], other[1:])).max()
    return (
        workload,
        rival,
        f"{own[0]:.3f}",
        f"{other[0]:.2f}",
        f"{other[0] / own[0]:,.0f}",
        f"{difference:.0e}",
    )


def measure_command(label, python, arguments, truth, directory):
    command = [python, "-m", "adjustedwalk.cli", "survey", *arguments, "--formula", "y ~ x", "--json"]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=directory) as process:
        total = json.load(process.stdout)["estimates"][0]
        usage = os.wait4(process.pid, 0)[2]
    wall = time.perf_counter() - start_time
    peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(
        f"{label}: {wall:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU) and {peak:.2f} GB. "
        f"The total is {abs(total['value'] - truth) / total['se']:.1f} standard errors from the truth."
    )


def measure_commands(size, baseline):
    case = Case(size, 2000, seed=0)
    print(f"\n`survey` of {size:,} people with {case.ties.nnz // 2:,} ties and 2,000 responses")
    with tempfile.TemporaryDirectory() as directory:
        people, ties = case.write_files(directory, 2000)
        pd.read_csv(people).drop(columns="area").to_csv(plain := people.with_name("plain.csv"), index=False)
        for label, python, arguments in (
            ("No domains", sys.executable, [plain]),
            ("2,000 domains", sys.executable, [people, "--domain", "area"]),
            *([("Baseline, no domains", baseline, [plain])] if baseline else []),
        ):
            measure_command(label, python, [*arguments, "--edges", ties], case.y.sum(), directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the larger sizes")
    parser.add_argument("--limit", type=int, default=45, help="seconds for each rival")
    parser.add_argument("--only", choices=["dense", "census", "command"])
    parser.add_argument("--baseline", metavar="PYTHON", help="the interpreter of another installation")
    options = parser.parse_args()
    scale, timeout = 10 if options.quick else 1, options.limit
    # Loads the compiled kernel, as the rivals' libraries are loaded before their clocks start.
    fit_adjustedwalk(Case(200, 50, seed=0))
    print_header("Work", "Rival", "Ours, s", "Rival, s", "Times faster", "Largest gap in lambda")
    if options.only in (None, "dense"):
        cases = [Case(1000, 100, seed) for seed in range(4)]
        own, other = (
            np.mean([measure_cpu_time(workload, case) for case in cases], axis=0)
            for workload in (fit_adjustedwalk, fit_dense)
        )
        print_row(*format_row("N = 1,000, n = 100", "dense formula", own, other, timeout))
    if options.only in (None, "census"):
        size = 10_000 // scale
        case = Case(size, size, seed=0)
        own, workload = measure_cpu_time(fit_adjustedwalk, case), f"N = n = {size:,}"
        print_row(*format_row(workload, "spreg (LU)", own, fit_spreg(case, timeout), timeout))
        for method in ("Matrix", "MC"):
            if shutil.which("Rscript"):
                print_row(
                    *format_row(
                        workload,
                        f"spatialreg ({method})",
                        own,
                        fit_spatialreg(case, method, timeout),
                        timeout,
                    )
                )
            else:
                print_row(workload, f"spatialreg ({method})", f"{own[0]:.3f}", "not installed", "-", "-")
    if options.only in (None, "command"):
        measure_commands(1_000_000 // scale, options.baseline)


if __name__ == "__main__":
    main()
