"""The networks and the helpers that the statistical benchmarks share."""

import argparse
import os
import sys
import time
from functools import cache
from pathlib import Path

import pandas as pd

from adjustedwalk.crawler.io.networks import read_network
from adjustedwalk.estimation.graphs.synthetic import generate_network
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from adjustedwalk.estimation.simulation.runner import run_trials
from benchmarks.held_out import COMMUNITIES, HELD_OUT, OPPOSITES

PAPER, MILLION, RARE = "paper's graph", "a million accounts", "3% minority"
PAPER_ERROR = 0.2
GRAPHS = 10


@cache
def load_network(name):
    """One of the public networks in the directory that ADJUSTEDWALK_DATA names."""
    if "ADJUSTEDWALK_DATA" not in os.environ:
        sys.exit("Set ADJUSTEDWALK_DATA to the directory of public networks; see docs/architecture.md.")
    directory = Path(os.environ["ADJUSTEDWALK_DATA"], name)
    return read_network(directory / "edges.csv", directory / "nodes.csv", hide=["group"])


@cache
def load_populations(name):
    if name == MILLION:
        return [SimulatedPopulation(generate_network(1_000_000), with_profiles=False)]
    if name in (PAPER, RARE):
        minority = 0.03 if name == RARE else 0.2
        return [SimulatedPopulation(generate_network(minority=minority, seed=seed)) for seed in range(GRAPHS)]
    return [SimulatedPopulation(HELD_OUT[name]() if name in HELD_OUT else load_network(name))]


def get_classifier_error(name):
    """The paper's classifier on generated graphs. Elsewhere None: the default one, trained on the labels."""
    return PAPER_ERROR if name in (PAPER, MILLION, RARE, COMMUNITIES, OPPOSITES) else None


def parse_options(description, runs, **more):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs, help="runs of each case")
    parser.add_argument("--only", default="", help="run only the cases whose name contains this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument(
        "--keep", type=Path, help="a directory that saves runs; those found there are not repeated"
    )
    for name, settings in more.items():
        parser.add_argument("--" + name.replace("_", "-"), **settings)
    return parser.parse_args()


def run_cached_trials(title, trial, get_populations, runs, options):
    """The raw table of a trial's runs. `get_populations` returns the populations, if they are needed."""
    path = options.keep and options.keep / f"{title}, {runs} runs, seed {options.seed}.pickle"
    if path and path.exists():
        return pd.read_pickle(path)
    start_time = time.monotonic()
    table = run_trials(trial, get_populations(), runs, seed=options.seed, jobs=options.jobs)
    print(f"{title}: {runs} runs in {time.monotonic() - start_time:.0f} s", file=sys.stderr)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_pickle(path)
    return table


def format_coverage_range(summary, target=(0, 100)):
    """The range of the rows' coverage, bold outside the target, and how often intervals were withheld."""
    low, high = (round(100 * bound, 1) for bound in summary["coverage"].agg(["min", "max"]))
    text = f"{low:.1f}" if low == high else f"{low:.1f}–{high:.1f}"
    text = text if target[0] <= low and high <= target[1] else f"**{text}**"
    withheld = 1 - summary["intervals"].min()
    return text + (f" ({withheld:.0%} withheld)" if withheld >= 0.005 else "")
