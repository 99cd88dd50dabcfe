"""Error for the same crawl and the same labels: adjustedwalk's defaults against the best of four rivals."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from adjustedwalk.estimation.simulation.runner import summarize_runs
from adjustedwalk.estimation.simulation.scenario import Scenario
from benchmarks.hard_cases import UnconfirmedLists
from benchmarks.held_out import COMMUNITIES, DEBIAN, OPPOSITES
from benchmarks.networks import (
    MILLION,
    PAPER,
    format_coverage_range,
    get_classifier_error,
    load_populations,
    parse_options,
    run_cached_trials,
)
from benchmarks.rivals import Rivals
from benchmarks.tables import print_table

CASES = [
    (PAPER, "journalist"),
    ("github-developers", "ml"),
    ("facebook-pages", "tvshow"),
    ("facebook-pages", "politician"),
    ("twitch-de", "general"),
]
HELD_OUT_CASES = [
    (DEBIAN, "libs"),
    (DEBIAN, "python"),
    (COMMUNITIES, "middle"),
    (COMMUNITIES, "small"),
    (OPPOSITES, "minority"),
]
QUANTITIES = {
    "share": "Share",
    "tie_share": "Tie share",
    "homophily": "Homophily",
    "visibility": "Visibility",
}


@dataclass(frozen=True)
class Budget:
    name: str
    accounts: int
    labels: int
    cases: list[tuple[str, str]]
    run_divisors: tuple[int, int] = (1, 1)
    """What our runs and the rivals' are divided by."""
    pooled: bool = True


DEFAULT_BUDGET = Budget("usual", 2000, 400, CASES)
BUDGETS = [
    DEFAULT_BUDGET,
    Budget("unconfirmed", 2000, 400, CASES, (4, 1), pooled=False),
    Budget("held out", 2000, 400, HELD_OUT_CASES, (2, 2)),
    Budget("small", 500, 100, CASES, (2, 1)),
    Budget("large", 20_000, 1000, [(MILLION, "journalist")], (10, 5)),
]


def run_default_method(name, budget, runs, options):
    """The defaults on one network. The coverage benchmark reads the same runs."""
    error = get_classifier_error(name)
    trial = Scenario(
        accounts=budget.accounts, labels=budget.labels, error=error, methods=("design",), adaptive=True
    )
    trial = trial if budget.pooled else UnconfirmedLists(error)
    return run_cached_trials(
        f"ours, {name}, {budget.name}", trial, partial(load_populations, name), runs, options
    )


def run_rivals(name, budget, runs, options):
    # No rival pools lists, so unconfirmed ones change nothing for them.
    budget = budget if budget.pooled else DEFAULT_BUDGET
    trial = Rivals(budget.accounts, budget.labels, get_classifier_error(name))
    return run_cached_trials(
        f"rivals, {name}, {budget.name}", trial, partial(load_populations, name), runs, options
    )


def select_group_rows(table, group):
    own = (table["group"] == group) & (table["other"].fillna(group) == group)
    return table[own & table["quantity"].isin(QUANTITIES)]


def compute_squared_errors(table, group, runs):
    """Runs by (quantity, method). Where a run gave no value, it is charged the error of answering 0."""
    own = select_group_rows(table, group).assign(squared=lambda t: (t["value"] - t["truth"]) ** 2)
    squares = own.pivot(index="run", columns=["quantity", "method"], values="squared").reindex(range(runs))
    return squares.fillna(own.groupby(["quantity", "method"])["truth"].mean() ** 2)


def print_comparison(budget, options):
    runs, rival_runs = (
        options.runs // budget.run_divisors[0],
        options.rival_runs // budget.run_divisors[1],
    )
    cases = [(name, group) for name, group in budget.cases if options.only in f"{budget.name} {name}"]
    if not cases:
        return
    names = dict.fromkeys(name for name, _ in cases)
    tables = {
        name: (
            run_default_method(name, budget, runs, options),
            run_rivals(name, budget, rival_runs, options),
        )
        for name in names
    }
    rows, ratios, influence = [], [], {}
    for name, group in cases:
        ours, rivals = (
            compute_squared_errors(tables[name][0], group, runs),
            compute_squared_errors(tables[name][1], group, rival_runs),
        )
        row = [f"{name}, {group}"]
        for quantity in QUANTITIES:
            best = rivals[quantity].mean().idxmin()
            own_errors, rival_errors = ours[quantity, "design"], rivals[quantity, best]
            ratios.append(rival_errors.mean() / own_errors.mean())
            # Cells of one network share their runs, so their Monte Carlo errors are added run by run.
            for side, squares in enumerate([own_errors, rival_errors]):
                influence[name, side] = influence.get((name, side), 0) + squares / squares.mean()
            row.append(
                f"{rival_errors.mean() ** 0.5:.4f} ({best.partition(',')[0]}) → "
                f"{own_errors.mean() ** 0.5:.4f}, "
                f"**{ratios[-1]:.1f}**"
            )
        summary = summarize_runs(select_group_rows(tables[name][0], group), runs)
        rows.append([*row, format_coverage_range(summary)])
    print(f"{budget.name}: {budget.accounts:,} accounts and {budget.labels:,} labels.", end=" ")
    print(f"{runs:,} runs of ours and {rival_runs:,} of the rivals.")
    print("RMSE of the best rival → ours, and the ratio of their MSEs.\n")
    print_table(["Case", *QUANTITIES.values(), "Our coverage"], rows)
    mean = np.exp(np.log(ratios).mean())
    error = mean * np.sqrt(sum(pd.Series(each).sem() ** 2 for each in influence.values())) / len(ratios)
    print(f"Geometric mean of the {len(ratios)} ratios: **{mean:.2f}** (Monte Carlo error {error:.2f}).\n")


if __name__ == "__main__":
    arguments = parse_options(__doc__, runs=1000, rival_runs={"type": int, "default": 500})
    for each in BUDGETS:
        print_comparison(each, arguments)
