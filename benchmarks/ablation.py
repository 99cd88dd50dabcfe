"""Coverage and width of 95% intervals with each variance adjustment disabled in turn.

Each run records the unadjusted inputs of its intervals, so one set of runs serves every variant.
"""

import pickle
from contextlib import suppress
from dataclasses import fields, replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from adjustedwalk.estimation import NotEnoughDataError
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.inference import intervals
from adjustedwalk.estimation.inference.adjustments import ADJUSTMENTS
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels
from adjustedwalk.estimation.labels.sampling import draw_labels
from benchmarks.networks import PAPER_ERROR, load_populations, parse_options
from benchmarks.tables import print_table

NETWORKS = ("twitch-fr", "twitch-ru", "deezer", "lastfm", "retweets")
DOMAIN_FRACTION = 0.05
RARE_FRACTION = 0.03
MAX_COMPLETE_SIZE = 10_000


def record_intervals(analyze, truth):
    """Return (quantity, inputs, truth on the interval's own scale, warning codes) for each interval."""
    inputs, estimate = {}, intervals.IntervalEstimator.estimate
    compute_interval, calls = intervals.compute_interval, []

    def record_inputs(*arguments):
        calls.append(arguments[0])
        return compute_interval(*arguments)

    def record_estimate(*arguments, **keywords):
        result = estimate(*arguments, **keywords)
        if calls:
            # A rare share's interval makes a second, nested call for its design margins.
            inputs[result.quantity, result.group, result.other, result.at] = calls[0], result.se
            calls.clear()
        return result

    with (
        patch.object(intervals, "compute_interval", record_inputs),
        patch.object(intervals.IntervalEstimator, "estimate", record_estimate),
    ):
        result = analyze()
    rows, codes = [], {warning.code for warning in result.warnings}
    for each in result:
        key = (each.quantity, each.group, each.other)
        if key not in truth or each.low is None or each.at == "False":
            continue
        recorded, se = inputs[*key, each.at]
        if each.quantity == "homophily":
            share = result.get("share", each.group).value
            expected = share + truth[key] * (1 - share if truth[key] > 0 else share)
        else:
            expected = recorded.value + (truth[key] - each.value) * se / each.se
        rows.append((each.quantity, recorded, expected, codes))
    return rows


def simulate_studies(population, seed):
    """Yield (scenario, rows) for each analysis of one run."""
    generator, node_count = np.random.default_rng([seed, 4]), len(population)
    in_domain, is_rare = generator.random((2, node_count)) < [[DOMAIN_FRACTION], [RARE_FRACTION]]
    column = generator.lognormal(0, 1.2, node_count)
    predicted = population.misclassify_accounts(PAPER_ERROR, generator)
    crawl, short_crawl = (population.crawl(seed=seed, accounts=count) for count in (2000, 500))
    designs = {each: each.design.select_frame() for each in (crawl, short_crawl)}

    def label_sample(crawl, count, **options):
        draw = draw_labels(designs[crawl], count, seed=seed, **options)
        return designs[crawl], crawl.label_accounts(draw.queue, [draw]), crawl.encode_predictions(predicted)

    def estimate_rare_group():
        # A keyword marks half of the members, and the draw favours it.
        has_keyword = (is_rare & (generator.random(node_count) < 0.5))[crawl.known]
        draw = draw_labels(designs[crawl], 200, favour=np.where(has_keyword, 10.0, 1), seed=seed)
        codes = np.full(len(crawl.known), UNLABELLED)
        codes[draw.queue] = is_rare[crawl.known[draw.queue]]
        return estimate_groups(
            designs[crawl], Labels(("other", "rare"), codes, (draw,)), np.eye(2)[has_keyword * 1]
        )

    def estimate_nearly_complete():
        long_crawl = population.crawl(seed=seed, accounts=int(0.9 * node_count))
        return estimate_groups(
            long_crawl.design, long_crawl.label_accounts(np.arange(len(long_crawl.known))), None
        )

    truth = {(each.quantity, each.group, each.other): each.value for each in population.truth}
    members = {group: population.codes == code for code, group in enumerate(population.groups)}
    study, domain = label_sample(crawl, 400), in_domain[crawl.known]
    scenarios = {
        "default": (lambda: estimate_groups(*study), truth),
        "small study": (lambda: estimate_groups(*label_sample(short_crawl, 100)), truth),
        "small domain": (
            lambda: estimate_groups(*label_sample(crawl, 150, domain=domain), domain=domain),
            {("share", group, None): mask[in_domain].mean() for group, mask in members.items()},
        ),
        "rare group": (estimate_rare_group, {("share", "rare", None): is_rare.mean()}),
        "skewed column": (
            lambda: describe_accounts(*study, columns={"column": column[crawl.known]}),
            {("mean", group, None): column[mask].mean() for group, mask in {None: ..., **members}.items()},
        ),
        "rare trait": (
            lambda: describe_accounts(*study, columns={"trait": is_rare[crawl.known]}),
            {("category_share", group, None): is_rare[mask].mean() for group, mask in members.items()},
        ),
    }
    if node_count < MAX_COMPLETE_SIZE:
        scenarios["nearly complete"] = (estimate_nearly_complete, truth)
    for scenario, (analyze, expected) in scenarios.items():
        with suppress(NotEnoughDataError):
            yield scenario, record_intervals(analyze, expected)


def collect_runs(names, options):
    """Return a row for each interval. With --keep, each seed is saved and never simulated twice."""
    rows = []
    for seed in range(options.seed, options.seed + options.runs):
        for name in names:
            path = options.keep and options.keep / f"ablation-{name}-{seed}.pickle"
            if path and path.exists():
                studies = pickle.loads(path.read_bytes())
            else:
                studies = list(simulate_studies(load_populations(name)[0], seed))
                if path:
                    path.write_bytes(pickle.dumps(studies))
            rows += [(name, scenario, *row) for scenario, records in studies for row in records]
    return pd.DataFrame(rows, columns=["network", "scenario", "quantity", "inputs", "truth", "warnings"])


def evaluate_adjustments(table, adjustments):
    """Return `table` with each interval's coverage indicator and width under `adjustments`."""
    results = [intervals.compute_interval(inputs, adjustments) for inputs in table["inputs"]]
    low, high = np.array([(each.low, each.high) if each else (np.nan, np.nan) for each in results]).T
    return table.assign(covered=(low <= table["truth"]) & (table["truth"] <= high), width=high - low)


def print_ablation(table):
    baseline = evaluate_adjustments(table, ADJUSTMENTS)
    variants = {"all adjustments": ADJUSTMENTS}
    for field in fields(ADJUSTMENTS):
        disabled = np.inf if field.name.startswith("max_") else 0
        variants[f"without `{field.name}`"] = replace(ADJUSTMENTS, **{field.name: disabled})
    rows = []
    for title, adjustments in variants.items():
        result = evaluate_adjustments(table, adjustments)
        result["log_ratio"] = np.log(result["width"] / baseline["width"])
        by_network = result.groupby(["scenario", "network"], sort=False)[["covered", "log_ratio"]].mean()
        cells = [
            f"{100 * part['covered'].mean():.1f} ({100 * part['covered'].min():.0f}) "
            f"{np.expm1(part['log_ratio'].mean()):+.0%}"
            for _, part in by_network.groupby("scenario", sort=False)
        ]
        rows.append([title, *cells])
    print("Coverage in % (that of the worst network), and the change in width.\n")
    print_table(["Variant", *table["scenario"].unique()], rows)


if __name__ == "__main__":
    arguments = parse_options(__doc__, runs=200)
    print_ablation(collect_runs([name for name in NETWORKS if arguments.only in name], arguments))
