"""Bias, coverage and MSE of coefficients, cross-table cells and differences: 2,000 accounts and 400 labels.

One simulated study gives all three; a difference pairs two independent runs. The rivals have the same
sample with its inverse-probability weights, uniformly drawn labels and the product's classifier.
"Same labels" gives them the product's pooled weights, labels and inclusion probabilities instead.
"""

from contextlib import suppress
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.groups.cross_table import estimate_cross_table
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.groups.regression import estimate_regression
from adjustedwalk.estimation.inference.comparison import compare_estimates
from adjustedwalk.estimation.labels.inclusion import Inclusion
from adjustedwalk.estimation.labels.labels import LabelVariable
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.regression.results import TermEstimate
from adjustedwalk.estimation.results import Estimate, Estimates
from adjustedwalk.estimation.simulation.ground_truth import compute_true_values
from adjustedwalk.estimation.simulation.runner import run_batches, split_runs
from benchmarks.networks import format_coverage_range, parse_options
from benchmarks.regression_rivals import KnownModel
from benchmarks.rivals import estimate_from_labels, estimate_with_ppi
from benchmarks.subgroups import CATEGORIES, GENERATED, LABELS, TwoVariablePopulation, label_variable
from benchmarks.tables import print_table

OURS, GROUPS, CELLS, SAME_LABELS = "adjustedwalk", "groups", "cells", "same labels"
VALID_RIVALS = ("ppi-python", "predict-then-debias", "labels alone")
TITLES = {"coefficient": "Coefficients", "marginal_effect": "Marginal effects", "cell_share": "Cells"}
_TWITCH_MODELS = {
    "group ~ log1p(views) + I(days / 1000)": "binomial",
    "log1p(views) ~ group * I(days / 1000)": "gaussian",
    "words ~ group + log1p(views)": "poisson",
}
MODELS = {
    "twitch-de": _TWITCH_MODELS,
    "twitch-fr": _TWITCH_MODELS,
    "facebook-pages": {
        "group[politician] ~ log1p(words) + log1p(letters)": "binomial",
        "log1p(words) ~ group + log1p(letters)": "gaussian",
        "letters ~ group": "poisson",
    },
    GENERATED: {
        "group ~ log1p(posts) + client": "binomial",
        "log1p(posts) ~ group * client[web]": "gaussian",
        "I(posts > 200) ~ group + client": "binomial",
    },
}
COMPARED = [("twitch-de", "twitch-fr"), ("facebook-pages", "facebook-pages"), (GENERATED, GENERATED)]


@cache
def load_case(name):
    """Return the population and its models. `words` counts a profile's text, and `letters` its name."""
    population = TwoVariablePopulation(name)
    table = population.table.assign(words=population.table["text"].fillna("").str.count(r"\S+"))
    if "name" in table:
        table = table.assign(letters=table["name"].fillna("").str.len())
    return population, [
        KnownModel(*each, table, population.groups, population.codes) for each in MODELS[name].items()
    ]


def run_study(name, seed, target, *, with_groups, with_rivals):
    """Return `Estimates` by model and method. The model is GROUPS, CELLS or a formula."""
    population, models = load_case(name)
    sample = population.observe(seed)
    design = sample.design.select_frame()
    draw = draw_labels(design, LABELS, target=target, seed=seed)
    labels = sample.label_accounts(draw.queue, [draw])
    group = LabelVariable("group", labels, sample.classify(labels, seed), (seed,))
    second = label_variable(sample, "second", draw, seed)
    results = {(CELLS, OURS): estimate_cross_table(design, group, second)}
    if with_groups:
        results[GROUPS, OURS] = estimate_groups(design, labels, group.scores)
    for model in models:
        columns = model.table.take(sample.known).reset_index(drop=True)
        with suppress(NotEnoughDataError):
            results[model.formula, OURS] = estimate_regression(
                design, model.formula, columns, {"group": group}, family=model.family
            )
    if with_rivals:
        results |= run_rivals(sample, models, second.scores, seed)
        results |= run_rivals_on_same_labels(sample, design, models, group)
    return results


def run_rivals(sample, models, second_scores, seed):
    population, nodes = sample.population, sample.design.sampled_nodes
    weights, accounts = sample.design.base_weights.sum_by_node(len(sample.known))[nodes], sample.known[nodes]
    nodes, accounts, weights = (each[weights > 0] for each in (nodes, accounts, weights))
    labelled = np.random.default_rng([seed, 2]).choice(len(nodes), LABELS, replace=False)
    scores = sample.classify(sample.label_accounts(nodes[labelled]), seed)[nodes]
    results = {}
    for model in models:
        with suppress(NotEnoughDataError):
            for method, values in model.fit_rivals(accounts, weights, scores, labelled):
                results[model.formula, method] = _wrap_coefficients(model, values)

    cells, is_labelled = np.eye(len(population.groups) * 2), np.isin(np.arange(len(nodes)), labelled)
    truth = cells[population.codes[accounts] * 2 + population.variables["second"][1][accounts]]
    predicted = (scores[:, :, None] * second_scores[nodes, None, :]).reshape(len(nodes), -1)
    for method, shares in {
        "labels alone": estimate_from_labels(truth, predicted, weights, is_labelled),
        "ppi-python": estimate_with_ppi(truth, predicted, weights, is_labelled),
        "uncorrected": weights @ cells[predicted.argmax(axis=1)] / weights.sum(),
    }.items():
        create = partial(Estimate, quantity="cell_share", method=method, column="second")
        rows = zip(product(population.groups, CATEGORIES), shares, strict=True)
        estimates = tuple(create(value=value, group=group, at=at) for (group, at), value in rows)
        results[CELLS, method] = Estimates(estimates=estimates)
    return results


def run_rivals_on_same_labels(sample, design, models, group):
    inclusion, [draw], results = Inclusion(design, group.labels), group.labels.draws, {}
    frame = design.restore_stage(draw.steps, include_listed=draw.listed)
    weights, labelled = frame.node_weights.sum_by_node(len(sample.known)), inclusion.accounts
    label_weights = weights[labelled] / inclusion.probability[labelled]
    for model in models:
        with suppress(NotEnoughDataError):
            for method, values in model.fit_corrected(
                sample.known, weights, group.scores, labelled, label_weights
            ):
                results[model.formula, f"{method}, {SAME_LABELS}"] = _wrap_coefficients(model, values)
    return results


def _wrap_coefficients(model, values):
    create = partial(TermEstimate, quantity="coefficient", method="")
    rows = zip(model.names, values, strict=True)
    return Estimates(estimates=tuple(create(term=term, value=value) for term, value in rows))


def _run_batch(name, options, run_indices):
    for run in run_indices:
        path = (
            options.keep and options.keep / f"{name}, {options.target}, seed {options.seed}, run {run}.pickle"
        )
        if path and path.exists():
            yield pd.read_pickle(path)
            continue
        seed = int(np.random.default_rng([options.seed, list(MODELS).index(name), run]).integers(2**32))
        parts = {"with_groups": run < options.group_runs, "with_rivals": run < options.rival_runs}
        results = run_study(name, seed, options.target, **parts)
        if path:
            pd.to_pickle(results, path)
        yield results


def compute_truth(name):
    population, models = load_case(name)
    groups = compute_true_values(population.ties, population.groups, population.codes)
    truth = {(GROUPS, *_get_key(each)): each.value for each in groups if each.value is not None}
    cells = (each for each in population.truth if (each.quantity, each.column) == ("cell_share", "second"))
    truth |= {(CELLS, *_get_key(each)): each.value for each in cells}
    return truth | {(model.formula, *key): value for model in models for key, value in model.truth.items()}


def _get_key(estimate):
    groups = sorted(filter(None, (estimate.group, estimate.other)))
    parts = [*groups, *(str(each) for each in (estimate.column, estimate.at) if each)]
    return estimate.quantity.removesuffix("_difference"), getattr(estimate, "term", None) or " / ".join(parts)


def tabulate_errors(runs, truth):
    """Return the `error` of each estimate, and whether its interval `covered`, if it has one."""
    rows = [
        (method, model, *_get_key(each), run, each.value, each.low, each.high, true_value)
        for run, results in enumerate(runs)
        for (model, method), estimates in results.items()
        for each in estimates
        if (true_value := truth.get((model, *_get_key(each)))) is not None
    ]
    keys = ["method", "model", "quantity", "term", "run"]
    table = pd.DataFrame(rows, columns=[*keys, "value", "low", "high", "truth"]).set_index(keys).astype(float)
    covered = table["truth"].between(table["low"], table["high"]).astype(float).where(table["low"].notna())
    return pd.DataFrame({"error": table["value"] - table["truth"], "covered": covered})


def summarize_errors(errors):
    """Return our bias over RMSE and coverage, by model, quantity and term."""
    ours = errors.loc[OURS].assign(squared=lambda table: table["error"] ** 2)
    terms = ours.groupby(["model", "quantity", "term"])
    return pd.DataFrame(
        {
            "bias": terms["error"].mean().abs() / terms["squared"].mean() ** 0.5,
            "coverage": terms["covered"].mean(),
            "intervals": terms["covered"].count() / terms.size(),
            "runs": terms.size(),
        }
    )


def compute_ratios(errors, quantity):
    """Return geometric means of MSE over ours in the same runs: each rival's, and the best for each term."""
    squares = errors["error"].xs(quantity, level="quantity").unstack("method") ** 2
    paired = squares.notna().mul(squares[OURS], axis=0).where(squares.notna())
    ratios = squares.groupby(["model", "term"]).mean() / paired.groupby(["model", "term"]).mean()
    ratios = ratios.reindex(columns=[*VALID_RIVALS, "uncorrected"]).assign(
        best=ratios.filter(VALID_RIVALS).min(axis=1), same=ratios.filter(like=SAME_LABELS).min(axis=1)
    )
    return np.exp(np.log(ratios).mean())


def print_coverage(errors_by_case):
    rows = []
    for case, errors in errors_by_case.items():
        for title, subset in summarize_errors(errors).groupby(lambda key: TITLES.get(key[1], "Groups")):
            first, _, second = case.partition(" minus ")
            # The differences within one network sum to 0, so they say nothing of bias.
            bias = "" if first == second else f"{subset['bias'].max():.2f}"
            is_in_range = subset["coverage"].round(3).between(0.93, 0.97)
            coverage = f"{subset['coverage'].mean():.1%}", format_coverage_range(subset, (93, 97))
            rows.append([case, title, len(subset), subset["runs"].min(), bias, *coverage, is_in_range.sum()])
    header = ["Case", "Quantity", "Terms", "Runs", "Largest bias / RMSE", "Coverage", "Range", "93–97%"]
    print_table(header, rows)


def print_ratios(errors_by_case):
    rows = []
    for quantity, is_difference in product(("coefficient", "cell_share"), (False, True)):
        cases = {case: each for case, each in errors_by_case.items() if (" minus " in case) == is_difference}
        ratios = pd.DataFrame({case: compute_ratios(errors, quantity) for case, errors in cases.items()})
        ratios["Geometric mean"] = np.exp(np.log(ratios).mean(axis=1))
        for case, column in ratios.items() if cases else ():
            rows.append([TITLES[quantity], case, *("" if np.isnan(x) else f"{x:.2f}" for x in column)])
    header = ["MSE over ours", "Case", *VALID_RIVALS, "uncorrected", "Best valid", f"Best, {SAME_LABELS}"]
    print_table(header, rows)


def subtract_runs(first, second):
    return {key: compare_estimates(first[key], second[key]) for key in first.keys() & second.keys()}


def main():
    options = parse_options(
        __doc__,
        runs=1000,
        rival_runs={"type": int, "default": 200, "help": "the first runs, in which the rivals take part"},
        group_runs={"type": int, "default": 1000, "help": "the first runs, which also estimate ties"},
        target={"default": "all", "help": "of the label draw"},
    )
    truths = {name: compute_truth(name) for name in MODELS if options.only in name}
    batches = split_runs(range(options.runs), 25)
    runs = {
        name: run_batches(
            [(partial(_run_batch, name, options), each) for each in batches], options.jobs, None
        )
        for name in truths
    }
    errors = {name: tabulate_errors(runs[name], truth) for name, truth in truths.items()}
    for first, second in (pair for pair in COMPARED if set(pair) <= set(runs)):
        # Each run is compared with the next, so that a network is never compared with the same sample.
        differences = map(subtract_runs, runs[first], runs[second][1:] + runs[second][:1], strict=True)
        truth = {
            key: truths[first][key] - truths[second][key] for key in truths[first].keys() & truths[second]
        }
        errors[f"{first} minus {second}"] = tabulate_errors(differences, truth)
    print(f"{options.runs:,} runs: the Monte Carlo error is {(475 / options.runs) ** 0.5:.1f} points.\n")
    print_coverage(errors)
    if options.rival_runs:
        print_ratios(errors)
    return errors


if __name__ == "__main__":
    main()
