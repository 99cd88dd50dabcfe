"""How often 95% intervals hold the truth, with 2,000 accounts and 400 labels."""

from functools import partial

from adjustedwalk.estimation.graphs.synthetic import generate_network
from adjustedwalk.estimation.simulation.runner import summarize_runs
from adjustedwalk.estimation.simulation.scenario import Scenario
from benchmarks.accuracy import CASES, DEFAULT_BUDGET, run_default_method
from benchmarks.described import DescribedPopulation, DescribeTrial, describe_unlabelled
from benchmarks.hard_cases import (
    ACCOUNTS,
    LABELS,
    ContinuedCrawl,
    MinorityStart,
    RefusedMoves,
    StoppedHalfway,
    simulate_correlated_errors,
)
from benchmarks.networks import (
    GRAPHS,
    PAPER,
    PAPER_ERROR,
    RARE,
    format_coverage_range,
    load_network,
    load_populations,
    parse_options,
    run_cached_trials,
)
from benchmarks.tables import print_table

FACEBOOK = "facebook-pages"
QUANTITIES = [
    "share",
    "tie_share",
    "ingroup_share",
    "homophily",
    "visibility",
    "overrepresentation",
    "mean_degree",
]
_DEFAULT_SCENARIO = partial(Scenario, accounts=ACCOUNTS, labels=LABELS, methods=("design",))
HARD_CASES = {
    RARE: (RARE, _DEFAULT_SCENARIO(error=PAPER_ERROR)),
    "a classifier that guesses": (PAPER, _DEFAULT_SCENARIO(error=0.5)),
    "errors that follow degree and community": (PAPER, simulate_correlated_errors),
    "a start deep in the minority": (PAPER, MinorityStart(PAPER_ERROR)),
    f"the same on {FACEBOOK}": (FACEBOOK, MinorityStart(None)),
    "labelling stopped halfway": (PAPER, StoppedHalfway(PAPER_ERROR)),
    "a crawl continued after the draw": (PAPER, ContinuedCrawl(PAPER_ERROR)),
    "three chains and refused moves": (PAPER, RefusedMoves(PAPER_ERROR)),
}
DESCRIBED = {
    PAPER: (
        DescribeTrial(PAPER_ERROR),
        lambda: [
            DescribedPopulation(generate_network(seed=seed), ["posts", "client"]) for seed in range(GRAPHS)
        ],
    ),
    "twitch-de": (
        DescribeTrial(PAPER_ERROR),
        lambda: [DescribedPopulation(load_network("twitch-de"), ["days", "views"])],
    ),
    "github-developers": (
        describe_unlabelled,
        lambda: [DescribedPopulation(load_network("github-developers"))],
    ),
    FACEBOOK: (describe_unlabelled, lambda: [DescribedPopulation(load_network(FACEBOOK))]),
}


def format_cell(rows, case):
    return format_coverage_range(rows, (92, 100) if FACEBOOK in case else (93, 97))


def print_group_coverage(options):
    tables = {}
    for name in dict.fromkeys(name for name, _ in CASES):
        if options.only in f"usual {name}":
            tables[name] = run_default_method(name, DEFAULT_BUDGET, options.runs, options)
    for title, (name, trial) in HARD_CASES.items():
        if options.only in f"hard {title}":
            tables[title] = run_cached_trials(
                f"ours, {title}", trial, partial(load_populations, name), options.runs, options
            )
    rows = []
    for case, table in tables.items():
        summary = summarize_runs(table, options.runs)
        cells = [format_cell(summary[summary["quantity"] == quantity], case) for quantity in QUANTITIES]
        rows.append([case, *cells, f"{(summary['bias'].abs() / summary['rmse']).max():.2f}"])
    if rows:
        names = [quantity.replace("_", " ").capitalize() for quantity in QUANTITIES]
        print_table(["Case", *names, "Largest bias / RMSE"], rows)


def print_descriptive_coverage(options):
    columns = {}
    for name, (trial, get_populations) in DESCRIBED.items():
        if options.only in f"described {name}":
            summary = summarize_runs(
                run_cached_trials(f"ours, described, {name}", trial, get_populations, options.runs, options),
                options.runs,
            )
            columns[name] = {
                title: format_cell(rows, name)
                for title, rows in summary.groupby(summary.apply(_format_title, axis=1))
            }
    titles = sorted({title for column in columns.values() for title in column})
    if titles:
        rows = [[title, *(column.get(title, "") for column in columns.values())] for title in titles]
        print_table(["Quantity", *columns], rows)


def _format_title(row):
    quantity = row["quantity"].removesuffix("_difference")
    title = quantity.replace("_", " ").capitalize() + (f" of `{row['column']}`" if quantity == "mean" else "")
    if quantity != row["quantity"]:
        return f"{title}, difference"
    return f"{title}, in a group" if isinstance(row["group"], str) else title


if __name__ == "__main__":
    arguments = parse_options(__doc__, runs=1000)
    error = 100 * (0.95 * 0.05 / arguments.runs) ** 0.5
    print(f"{arguments.runs:,} runs: the Monte Carlo error is {error:.1f} points.\n")
    print_group_coverage(arguments)
    print_descriptive_coverage(arguments)
