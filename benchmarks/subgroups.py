"""The coverage of subgroup estimates, weighted shares and quantiles. benchmarks/regression.py has the cells.

The scores come from one classifier for each variable, trained beforehand on 400 separate labels.
"""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from adjustedwalk.estimation.graphs.synthetic import generate_network
from adjustedwalk.estimation.groups.categories import encode_categories
from adjustedwalk.estimation.groups.cross_table import estimate_cross_table
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.conditions import LabelCondition
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels, LabelVariable
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.results import Estimate
from adjustedwalk.estimation.simulation.ground_truth import compute_true_values, extract_largest_component
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from adjustedwalk.estimation.simulation.runner import summarize_runs
from benchmarks.networks import format_coverage_range, load_network, parse_options, run_cached_trials
from benchmarks.tables import print_table

GENERATED = "generated, uniform sample"
NETWORKS = ("twitch-de", "twitch-fr", "facebook-pages", GENERATED)
ACCOUNTS, LABELS = 2000, 400
CATEGORIES = ("x", "y")
QUANTILES = (0.5, 0.9)
SECOND_ERROR = 0.15


class TwoVariablePopulation(SimulatedPopulation):
    """On Twitch the second variable is real: an age above the median. Elsewhere it is generated."""

    def __init__(self, name):
        network = generate_network(50_000) if name == GENERATED else load_network(name)
        super().__init__(network)
        self.is_uniform, generator = name == GENERATED, np.random.default_rng(0)
        profiles = network.profiles.iloc[extract_largest_component(network)[0]].reset_index(drop=True)
        self.table = profiles
        features = TfidfVectorizer(min_df=3).fit_transform(profiles["text"].fillna(""))
        training = generator.choice(len(self), LABELS, replace=False)

        def train_scores(codes):
            return (
                LogisticRegression(alpha=1 / 3)
                .fit(features[training], codes[training])
                .predict_proba(features)
            )

        is_first = self.codes == 0
        if "days" in profiles:
            second = (profiles["days"] > profiles["days"].median()).to_numpy(dtype=int)
            second_scores = train_scores(second)
        else:
            second = (generator.random(len(self)) < np.where(is_first, 0.6, 0.4)) * 1
            second_scores = np.eye(2)[second ^ (generator.random(len(self)) < SECOND_ERROR)]
        self.variables = {
            "group": (self.groups, self.codes, train_scores(self.codes)),
            "second": (CATEGORIES, second, second_scores),
            "independent": (CATEGORIES, generator.permutation(len(self)) % 2, None),
        }
        self.counts = {
            "degree": self.degrees.astype(float),
            "lognormal": generator.lognormal(0.5 * is_first, 1.5),
            "Pareto 1.2": (1 + generator.pareto(1.2, len(self))) * (1 + is_first),
        } | {column: profiles[column].to_numpy(dtype=float) for column in profiles.filter(["views"])}
        self.truth = replace(self.truth, estimates=tuple(self._generate_true_values(second)))

    def _generate_true_values(self, second):
        create = partial(Estimate, method="truth")
        is_low = self.counts["lognormal"] < 1
        for g, group in enumerate(self.groups):
            is_member = self.codes == g
            for (c, category), column in product(enumerate(CATEGORIES), ("second", "separate draws")):
                cell = {"group": group, "column": column, "at": category}
                yield create(quantity="cell_share", value=(is_member & (second == c)).mean(), **cell)
                yield create(quantity="share", value=is_member[second == c].mean(), **cell)
            for at, mask in (("under 1", is_low), ("1 or more", ~is_low)):
                yield create(
                    quantity="share", value=is_member[mask].mean(), group=group, column="number", at=at
                )
            for name, values in self.counts.items():
                yield create(
                    quantity="share", value=values @ is_member / values.sum(), group=group, column=name
                )
        for (name, values), at, g in product(
            self.counts.items(), QUANTILES, [None, *range(len(self.groups))]
        ):
            value = np.quantile(values if g is None else values[self.codes == g], at, method="inverted_cdf")
            yield create(
                quantity="quantile",
                value=value,
                group=None if g is None else self.groups[g],
                column=name,
                at=at,
            )
        within = np.flatnonzero(second)
        for each in compute_true_values(self.ties[within][:, within], self.groups, self.codes[within]):
            if each.quantity in ("share", "homophily"):
                yield replace(each, column="within")
        yield create(quantity="rejected", value=0.0)

    def observe(self, seed):
        return (self.sample_uniformly if self.is_uniform else self.crawl)(seed=seed, accounts=ACCOUNTS)


def label_variable(sample, name, draw, seed):
    groups, codes, scores = sample.population.variables[name]
    answers = np.full(len(sample.known), UNLABELLED)
    answers[draw.queue] = codes[sample.known[draw.queue]]
    scores = None if scores is None else scores[sample.known]
    return LabelVariable(name, Labels(groups, answers, (draw,)), scores, (seed,))


def run_coverage_trial(population, seed):
    """The default draw, which also spends labels on ties."""
    sample = population.observe(seed)
    design, node_count = sample.design.select_frame(), len(sample.known)
    draw = draw_labels(design, LABELS, seed=seed)
    first, second, independent = (label_variable(sample, name, draw, seed) for name in population.variables)
    test = estimate_cross_table(design, first, independent).details["independence"]
    yield Estimate(quantity="rejected", method="design", value=float(test["p_value"] < 0.05))

    separate = label_variable(
        sample, "second", draw_labels(design, 300, scores=second.scores, seed=seed), seed
    )
    yield from (
        each
        for each in estimate_cross_table(design, first, replace(separate, name="separate draws"))
        if each.at
    )
    condition = LabelCondition(
        (second,), np.repeat([[False], [True], [False]], node_count, axis=1)
    ).align_variables(first)
    within = estimate_groups(design, first.labels, first.scores, condition=condition, cutoffs=())
    yield from (replace(each, column="within") for each in within)

    columns = {name: values[sample.known] for name, values in population.counts.items()} | {
        "degree": design.degrees
    }
    number = encode_categories(
        design, "number", pd.Series(columns["lognormal"]), np.ones(node_count, dtype=bool), [1]
    )
    yield from estimate_cross_table(design, first, number)
    for name, values in columns.items():
        yield from estimate_cross_table(design, first, weight_by=(name, values))
    described = {name: columns[name] for name in ("degree", "views" if "views" in columns else "lognormal")}
    yield from describe_accounts(design, first.labels, first.scores, columns=described, quantiles=QUANTILES)


def summarize_network(name, options):
    table = run_cached_trials(
        name, run_coverage_trial, lambda: [TwoVariablePopulation(name)], options.runs, options
    )
    return summarize_runs(table, options.runs)


def print_coverage(names, options):
    selections = {
        "Cells, separate draws": "quantity == 'cell_share' and column == 'separate draws'",
        "Shares by a label": "quantity == 'share' and column == 'separate draws'",
        "Shares by a number": "column == 'number'",
        "Homophily within a label": "quantity == 'homophily'",
        **{
            f"Shares of {name}": f"quantity == 'share' and column == {name!r}"
            for name in ("degree", "views", "lognormal", "Pareto 1.2")
        },
        "Quantiles, overall": "quantity == 'quantile' and group.isna() and column != 'degree'",
        "Quantiles, by group": "quantity == 'quantile' and group.notna() and column != 'degree'",
        "Quantiles of degree": "quantity == 'quantile' and column == 'degree'",
    }
    summaries = [summarize_network(name, options) for name in names]
    rows = [
        [
            title,
            *(
                format_coverage_range(selected) if len(selected := each.query(query)) else ""
                for each in summaries
            ),
        ]
        for title, query in selections.items()
    ]
    rates = (each.query("quantity == 'rejected'")["bias"].item() for each in summaries)
    print(f"Coverage of 95% intervals, {options.runs:,} runs.\n")
    print_table(
        ["", *names], [*rows, ["Independence rejected at 5%", *(f"{100 * rate:.1f}" for rate in rates)]]
    )


if __name__ == "__main__":
    arguments = parse_options(__doc__, runs=1000)
    print_coverage([name for name in NETWORKS if arguments.only in name], arguments)
