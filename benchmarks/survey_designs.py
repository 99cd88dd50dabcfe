"""Coverage and error of design-based, logistic and small-area survey estimates against a known population.

`api` and `rare` need `apipop.csv`, `income` needs `incomedata.csv`, and `areas` needs `cornsoybean.csv` and
`cornsoybeanmeans.csv`, in $ADJUSTEDWALK_DATA/surveys. They are the tables of R's survey and sae packages.
R's standard errors equal ours, so its default interval, ± 1.96 standard errors, is computed here.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from adjustedwalk.estimation import estimate_survey
from adjustedwalk.estimation.regression.model_frame import ModelFrame
from adjustedwalk.estimation.survey.models.nested_error import NestedErrorModel
from adjustedwalk.estimation.survey.options import DesignColumns
from adjustedwalk.estimation.survey.ties import TieMatrix
from adjustedwalk.estimation.survey.weighted.estimators import CalibratedEstimator
from adjustedwalk.estimation.survey.weighted.sample import build_sample
from adjustedwalk.estimation.survey.weighted.variance import DomainVariance
from benchmarks.tables import print_header, print_row

from .survey_networks import generate_power_law, generate_responses

STRATUM_SAMPLE_SIZES = {"E": 100, "H": 50, "M": 50}
RARE_SCORE = 456
"""Five percent of the schools have a lower api00."""


def read_reference_table(name):
    return pd.read_csv(Path(os.environ["ADJUSTEDWALK_DATA"], "surveys", f"{name}.csv"))


class Scores:
    """The errors, standard errors and coverage of repeated estimates, by case."""

    def __init__(self):
        self._rows = defaultdict(list)

    def add(self, case, truth, value, se, low, high):
        error = value - truth
        self._rows[case].append((error, se, low <= truth <= high, abs(error) <= 1.96 * se, high - low))

    def add_estimate(self, case, truth, estimate):
        if estimate.se is not None:
            self.add(case, truth, estimate.value, estimate.se, estimate.low, estimate.high)

    def print_table(self, *names):
        print_header(*names, "Estimates", "Bias", "RMSE", "RMS of SE", "Width", "Coverage", "Of ±1.96 SE")
        for case, rows in self._rows.items():
            error, se, covered, normal, width = np.array(rows, dtype=float).T
            figures = error.mean(), np.sqrt(np.mean(error**2)), np.sqrt(np.mean(se**2)), np.median(width)
            rates = (f"{each.mean():.1%}" for each in (covered, normal))
            print_row(*case, len(rows), *(f"{figure:.3g}" for figure in figures), *rates)


def draw_stratified(groups, counts, rng):
    """Return the sampled rows' indices and their strata's sizes."""
    members = [np.flatnonzero(groups == name) for name in counts]
    rows = [
        rng.choice(each, count, replace=False) for each, count in zip(members, counts.values(), strict=True)
    ]
    return np.concatenate(rows), np.repeat([len(each) for each in members], list(counts.values()))


def draw_design_sample(clusters, strata, design, rng):
    """Return the rows of a sample like R's apistrat, apiclus1 or apiclus2, its design columns and roles."""
    if design == "stratified":
        rows, sizes = draw_stratified(strata, STRATUM_SAMPLE_SIZES, rng)
        return rows, {"stratum": sizes, "fpc": sizes}, DesignColumns(None, "stratum", (), ("fpc",))
    members = [clusters[index] for index in rng.choice(len(clusters), int(design.split()[0]), replace=False)]
    chosen = [rng.permutation(each)[:5] for each in members] if "stages" in design else members
    codes = np.repeat(np.arange(len(chosen)), [len(each) for each in chosen])
    columns = {
        "cluster": codes,
        "fpc": len(clusters),
        "fpc2": np.array([len(each) for each in members])[codes],
    }
    corrections = ("fpc", "fpc2") if "stages" in design else ("fpc",)
    return np.concatenate(chosen), columns, DesignColumns(None, None, ("cluster",), corrections)


def measure_design_coverage(clusters, strata, continuous, binary, runs, rng):
    """Calls the estimators on arrays, which skips the parsing of a formula in every run."""
    clusters, scores = list(clusters.groupby(clusters).indices.values()), Scores()
    strata, continuous, binary = strata.to_numpy("U1"), continuous.to_numpy(float), binary.to_numpy(float)
    for design in ("stratified", "15 clusters", "40 clusters", "40 clusters, 2 stages"):
        for _ in range(runs):
            rows, columns, roles = draw_design_sample(clusters, strata, design, rng)
            sample = build_sample(ModelFrame(pd.DataFrame(columns)), roles, None)
            variance, estimator = DomainVariance(sample), CalibratedEstimator(sample.weights)
            for quantity, truth, estimates, maxima in (
                ("mean", continuous.mean(), estimator.estimate_means(variance, continuous[rows]), None),
                ("total", continuous.sum(), estimator.estimate_totals(variance, continuous[rows]), None),
                ("proportion", binary.mean(), estimator.estimate_means(variance, binary[rows]), np.ones(1)),
            ):
                scores.add((design, quantity), truth, **next(estimates.iterate_fields(0.95, maxima)))
    scores.print_table("Design", "Quantity")


def measure_api_coverage(runs, rng):
    schools = read_reference_table("apipop")
    measure_design_coverage(
        schools.dnum, schools.stype, schools.api00, schools["sch.wide"] == "Yes", runs, rng
    )


def measure_income_coverage(runs, rng):
    """The population is the 17,199 rows, in strata of education. A cluster is a province's age group."""
    people = read_reference_table("incomedata")
    strata = pd.Series(np.select([people.educ1 == 1, people.educ3 == 1], ["M", "H"], "E"))
    clusters = people.groupby(["prov", "age2", "age3", "age4", "age5"]).ngroup()
    is_poor = people.income < 0.6 * people.income.median()
    measure_design_coverage(clusters, strata, people.income, is_poor, runs, rng)


def measure_rare_outcome(runs, rng):
    schools, scores = read_reference_table("apipop")[["stype", "api00", "api99"]], Scores()
    outcome, negative_shares = 1.0 * (schools.pop("api00") < RARE_SCORE), defaultdict(list)
    methods = {
        "weighted mean, as R": ("y ~ 1", {"strata": "stype"}),
        "linear": ("y ~ stype + api99", {"family": "gaussian"}),
        "logistic": ("y ~ stype + api99", {}),
        "logistic, weighted": ("y ~ stype + api99", {"strata": "stype"}),
    }
    for _ in range(runs):
        rows, _ = draw_stratified(schools.stype.to_numpy(), STRATUM_SAMPLE_SIZES, rng)
        for method, (formula, keywords) in methods.items():
            table = schools[["stype", *formula.split()[4:]]].assign(y=outcome.iloc[rows])
            result = estimate_survey(table, formula, **keywords)
            scores.add_estimate((method,), outcome.mean(), result.get("mean"))
            negative_shares[method].append((result.predictions.prediction < 0).mean())
    scores.print_table("Method")
    print(
        "\nNegative predictions:",
        {method: f"{np.mean(each):.1%}" for method, each in negative_shares.items()},
    )


def measure_network_gain(runs, rng):
    """Selection depends on the response through a stratum that the formula omits."""
    scores = Scores()
    for run in range(runs):
        if run % 20 == 0:
            ties, x = generate_power_law(2000, 12, rng, homophily=True)
            responses = generate_responses(ties, x, rng)
            around = TieMatrix(ties).averaging @ x
            responses["binary"] = 1.0 * (
                rng.random(len(x)) < expit(-1.5 + 0.2 * (x - 5) + 1.2 * (around - 5))
            )
        for truth in ("cn", "ar", "binary"):
            y = responses[truth]
            strata = 1 * (
                y + y.std() * np.random.default_rng(run // 20).normal(size=len(y)) > np.quantile(y, 0.8)
            )
            sampled = np.isin(np.arange(len(y)), draw_stratified(strata, {0: 100, 1: 100}, rng)[0])
            table = pd.DataFrame(
                {"y": np.where(sampled, y, np.nan), "x": x, "stratum": strata, "k": ties.sum(axis=1)}
            )
            for method, keywords in {
                "no ties": {},
                "whole network": {"ties": ties, "network": "full"},
                "respondents' ties and degrees": {"ties": ties, "network": "ss+sr", "degrees": "k"},
            }.items():
                result = estimate_survey(table, "y ~ x", strata="stratum", **keywords)
                scores.add_estimate((truth, method), y.mean(), result.get("mean"))
    scores.print_table("Truth", "Known")


def compute_bootstrap_errors(model, design, areas, sizes, totals, rng, replicates=200):
    """Return the root MSE of the area means by the parametric bootstrap of R's `sae::pbmseBHF`.

    At a given variance ratio, the EBLUP is linear in the response, and the REML criterion is quadratic.
    All replicates are therefore refitted at once, over a grid of ratios.
    """
    residual, between = (
        parameter.value for parameter in model.describe_parameters(("",) * design.shape[1], "")[0][-2:]
    )
    draws = [
        draw_area_responses(model.coefficients, between, residual, design, areas, sizes, totals, rng)
        for _ in range(replicates)
    ]
    responses, truths = map(np.array, zip(*draws, strict=True))
    membership, ratios = np.eye(len(sizes))[areas], np.append(0, np.logspace(-2, 1.5, 40))[:, None, None]
    precision = np.linalg.inv(np.eye(len(areas)) + ratios * (membership @ membership.T))
    information = design.T @ precision @ design
    solver = np.linalg.solve(information, design.T @ precision)
    projection = precision - precision @ design @ solver
    losses = (len(areas) - design.shape[1]) * np.log((responses @ projection * responses).sum(axis=2))
    losses += (np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1])[:, None]
    remaining = (sizes - membership.sum(axis=0))[:, None]
    predictor = (
        membership.T
        + (totals - membership.T @ design) @ solver
        + remaining * ratios * (membership.T @ projection)
    )
    predictions = np.einsum("rai,ri->ra", predictor[losses.argmin(axis=0)], responses) / sizes
    return np.sqrt(np.mean((predictions - truths) ** 2, axis=0))


def draw_area_responses(coefficients, between, residual, design, areas, sizes, totals, rng):
    """Return the respondents' values and the areas' true means under the nested-error model."""
    effects, errors = rng.normal(0, between**0.5, len(sizes)), rng.normal(0, residual**0.5, len(areas))
    unsampled_errors = rng.normal(0, np.sqrt(residual * (sizes - np.bincount(areas))))
    truth = effects + (totals @ coefficients + np.bincount(areas, errors) + unsampled_errors) / sizes
    return design @ coefficients + effects[areas] + errors, truth


def measure_small_areas(runs, rng):
    """The design and coefficients are those of the corn data. The variances span its published fits."""
    segments, counties = read_reference_table("cornsoybean"), read_reference_table("cornsoybeanmeans")
    design = np.column_stack([np.ones(len(segments)), segments.CornPix, segments.SoyBeansPix])
    areas, sizes = segments.County.to_numpy() - 1, counties.PopnSegments.to_numpy(float)
    totals = np.column_stack([np.ones(12), counties.iloc[:, -2:]]) * sizes[:, None]
    # The same data as a table of everyone, in which each nonrespondent has their county's remaining mean.
    remaining = (sizes - np.bincount(areas)).astype(int)
    others = (totals - np.eye(12)[areas].T @ design) / remaining[:, None]
    everyone = pd.DataFrame(np.vstack([design, others.repeat(remaining, axis=0)])[:, 1:], columns=["a", "b"])
    everyone["county"] = np.append(areas, np.arange(12).repeat(remaining))
    scores, coefficients = Scores(), np.array([18.0, 0.366, -0.03])
    for between, residual in ((0, 300), (63, 298), (140, 147)):
        case = f"{between}, {residual}"
        for _ in range(runs):
            response, truth = draw_area_responses(
                coefficients, between, residual, design, areas, sizes, totals, rng
            )
            table = everyone.assign(y=pd.Series(response))
            for method, model in (("EBLUP", "auto"), ("regression", "standard")):
                result = estimate_survey(table, "y ~ a + b", domain="county", model=model)
                for expected, estimate in zip(truth, result.select("mean")[1:], strict=True):
                    scores.add_estimate((case, method), expected, estimate)
            model = NestedErrorModel(design, response, areas, 12)
            values = model.predict_totals(sizes, totals).totals[1:] / sizes
            errors = compute_bootstrap_errors(model, design, areas, sizes, totals, rng)
            for row in zip(
                truth, values, errors, values - 1.96 * errors, values + 1.96 * errors, strict=True
            ):
                scores.add((case, "EBLUP, bootstrap MSE"), *row)
    scores.print_table("Variances between and within", "Method")


def measure_binary_areas(runs, rng):
    """Forty areas of 100 people, with 300 responses."""
    scores, areas = Scores(), np.arange(4000) // 100
    for deviation in (0.3, 0.8):
        for _ in range(runs):
            x = rng.normal(size=len(areas))
            y = 1.0 * (rng.random(len(x)) < expit(-2 + x + rng.normal(0, deviation, 40)[areas]))
            table = pd.DataFrame(
                {"y": np.where(rng.permutation(len(y)) < 300, y, np.nan), "x": x, "area": areas}
            )
            overall, *means = estimate_survey(table, "y ~ x", domain="area").select("mean")
            scores.add_estimate((deviation, "population"), y.mean(), overall)
            for truth, estimate in zip(np.bincount(areas, y) / 100, means, strict=True):
                scores.add_estimate((deviation, "areas"), truth, estimate)
    scores.print_table("SD of the area effects", "Mean of")


PARTS = {
    "api": measure_api_coverage,
    "income": measure_income_coverage,
    "rare": measure_rare_outcome,
    "networks": measure_network_gain,
    "areas": measure_small_areas,
    "binary-areas": measure_binary_areas,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    PARTS[options.part](options.runs, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
