"""CPU time and peak memory of `regress` on a stored uniform sample of a million accounts."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from adjustedwalk.crawler import Network, Study
from benchmarks.tables import print_header, print_row

MODELS = {
    "log1p(posts) ~ group * days + client": "gaussian",
    "group ~ log1p(posts) + days + client": "binomial",
    "posts ~ group + days": "poisson",
}


def create_study(path, account_count):
    """Few accounts have ties, which a regression does not use. The classifier is trained in advance."""
    generator, size = np.random.default_rng(0), account_count * 5 // 4
    is_member = generator.random(size) < 0.2
    profiles = pd.DataFrame(
        {
            "posts": generator.lognormal(4 + 0.5 * is_member).astype(int),
            "days": generator.integers(1, 2000, size),
            "client": np.where(generator.random(size) < 0.3 + 0.3 * is_member, "web", "phone"),
        }
    )
    hidden = pd.DataFrame({"group": np.where(is_member, "member", "other")})
    network = Network.from_ties(
        generator.integers(size, size=(size // 500, 2)), profiles=profiles, hidden=hidden
    )
    with Study(path) as study:
        study.crawl(network, design="uniform", accounts=account_count)
        sheet = study.draw_labels(1000, groups="member,other").sheet
        study.import_labels(
            sheet.assign(group=sheet["id"].map(network.hidden["group"].set_axis(network.ids)))
        )
        study.classify()


def measure_regression(path, formula):
    """Return the accounts, and this process's CPU seconds, imports included, and peak gigabytes."""
    with Study(path) as study:
        result = study.regress(formula, family=MODELS[formula])
    return (
        result.details["crawl"]["accounts"],
        time.process_time(),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=1_000_000)
    parser.add_argument("--study", type=Path, help="keeps the study for later runs")
    options, context = parser.parse_args(), multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        path = options.study or Path(directory, "study.db")
        if not path.exists():
            pool.submit(create_study, path, options.accounts).result()
        print_header("Model", "Accounts", "CPU seconds", "Peak GB")
        for formula in MODELS:
            count, seconds, gigabytes = pool.submit(measure_regression, path, formula).result()
            print_row(formula, f"{count:,}", f"{seconds:.1f}", f"{gigabytes:.2f}")


if __name__ == "__main__":
    main()
