"""Adaptive rounds against one draw, on a uniform sample of 2,000 accounts with 400 labels."""

from dataclasses import replace
from functools import partial

from adjustedwalk.estimation.simulation.runner import summarize_runs
from adjustedwalk.estimation.simulation.scenario import UNIFORM, Scenario
from benchmarks.accuracy import QUANTITIES, compute_squared_errors, select_group_rows
from benchmarks.networks import (
    PAPER,
    format_coverage_range,
    load_populations,
    parse_options,
    run_cached_trials,
)
from benchmarks.tables import print_table

CASES = [(PAPER, "journalist"), ("lastfm", "c0")]
ONE_DRAW = Scenario(sampler=UNIFORM, accounts=2000, labels=400, methods=("design",))
TRIALS = {"one draw": ONE_DRAW, "rounds": replace(ONE_DRAW, adaptive=True)}

if __name__ == "__main__":
    options, rows = parse_options(__doc__, runs=1000), []
    for name, group in (case for case in CASES if options.only in case[0]):
        tables = [
            run_cached_trials(
                f"uniform, {title}, {name}", trial, partial(load_populations, name), options.runs, options
            )
            for title, trial in TRIALS.items()
        ]
        before, after = (compute_squared_errors(each, group, options.runs).mean() for each in tables)
        ratios = [f"{(before / after)[quantity, 'design']:.2f}" for quantity in QUANTITIES]
        coverage = format_coverage_range(summarize_runs(select_group_rows(tables[1], group), options.runs))
        rows.append([f"{name}, {group}", *ratios, coverage])
    print("The MSE of one draw over that of rounds.\n")
    print_table(["Case", *QUANTITIES.values(), "Coverage of rounds"], rows)
