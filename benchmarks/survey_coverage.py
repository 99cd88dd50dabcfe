"""Coverage, error and refusal rates of the survey estimators.

`partial` is the default with only the respondents' ties, `fills` the imputations, and `full` the default
with the whole network; their cells hold the MSE relative to the standard model's, and the coverage of the
95% interval. `designs` has stratified, clustered and skewed samples, and `crawl` walks on twitch-de.
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from adjustedwalk.estimation import AdjustedWalkError, estimate_survey
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.regression.model_frame import ModelFrame
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from adjustedwalk.estimation.survey.design_based import AuxiliaryTotals, estimate_from_design
from adjustedwalk.estimation.survey.imputation import edge_imputation
from adjustedwalk.estimation.survey.model_averaging import select_models
from adjustedwalk.estimation.survey.network_extent import check_nominations, check_tie_balance
from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import KnownTies
from benchmarks.tables import print_header, print_row

from .networks import load_network
from .survey_networks import SCENARIOS, generate_responses, generate_scenario

SIZE, SAMPLE_SIZE, SAMPLES_PER_NETWORK = 1000, 100, 5
RUNS = {"partial": 2500, "fills": 500, "full": 1000, "designs": 1000, "nominations": 1000, "crawl": 500}


def build_methods(part, complete, degrees):
    """Return the population and the model of each method."""
    methods = {"standard": (complete, "standard")}
    if part == "full":
        return methods | {"default": (complete, "auto")}
    partial = replace(complete, known=complete.known.restrict_to("ss+sr"))
    with_degrees = replace(partial, known=replace(partial.known, degrees=degrees))
    if part == "partial":
        return methods | {"default": (partial, "auto"), "default with degrees": (with_degrees, "auto")}
    imputations = {
        "density": edge_imputation.impute_by_density(partial.known),
        "logistic": edge_imputation.impute_by_logistic_regression(partial.known, partial.design),
        "predicted-degrees": edge_imputation.impute_by_predicted_degrees(partial.known, partial.design),
        "known-degrees": edge_imputation.impute_by_known_degrees(with_degrees.known),
    }
    return methods | {name: (replace(partial, fill=each), "cn") for name, each in imputations.items()}


def generate_populations(scenario, runs, rng):
    for ties, x in generate_scenario(scenario, runs // SAMPLES_PER_NETWORK, rng):
        for _ in range(SAMPLES_PER_NETWORK):
            known = KnownTies(ties=ties, sampled=rng.permutation(SIZE) < SAMPLE_SIZE)
            design = np.column_stack([np.ones(SIZE), x])
            yield SurveyPopulation(design=design, sample=np.flatnonzero(known.sampled), known=known)


def measure_methods(part, scenario, runs, rng):
    """Return the errors and interval half-widths by (truth, method)."""
    outcomes = defaultdict(list)
    for complete in generate_populations(scenario, runs, rng):
        ties = complete.known.ties
        responses = generate_responses(ties, complete.design[:, 1], rng)
        for method, (population, model) in build_methods(part, complete, ties.sum(axis=1)).items():
            for truth in ("cn", "ar"):
                fit = select_models(population, responses[truth][complete.sample], model).chosen
                outcomes[truth, method].append(
                    (fit.totals[0] - responses[truth].sum(), fit.compute_margins()[0])
                )
    return {key: np.array(rows).T for key, rows in outcomes.items()}


def print_method_table(part, runs, rng):
    results = [measure_methods(part, scenario, runs, rng) for scenario in SCENARIOS]
    print_header("Truth", "Method", *SCENARIOS)
    for truth, method in sorted(results[0], key=lambda key: key[0] != "cn"):
        cells = []
        for outcomes in results:
            errors, margins = outcomes[truth, method]
            ratio = (errors**2).mean() / (outcomes[truth, "standard"][0] ** 2).mean()
            cells.append(f"{ratio:.2f}, {(np.abs(errors) <= margins).mean():.1%}")
        print_row(truth.upper(), method, *cells)


def is_refused(population, source, target):
    """Return whether either nomination check refuses these rows."""
    known = population.known
    ties = csr_array((np.ones(len(source)), (source, target)), shape=known.ties.shape)
    symmetric = replace(known, ties=ties.maximum(ties.T), extent="ss+sr")
    try:
        check_nominations(source, target, known.sampled, is_clustered=False)
        check_tie_balance(replace(population, known=symmetric))
    except AdjustedWalkError:
        return True
    return False


def print_nomination_table(runs, rng):
    rates = defaultdict(list)
    for scenario in SCENARIOS:
        for population in generate_populations(scenario, runs, rng):
            sampled = population.known.sampled
            source, target = (index.astype(np.intp) for index in population.known.ties.nonzero())
            # Each tie is nominated in one random direction.
            is_forward = rng.integers(2, size=(SIZE, SIZE), dtype=bool)[
                np.minimum(source, target), np.maximum(source, target)
            ]
            for rows, kept in {
                "Undirected, listed from both ends": sampled[source],
                "Undirected, listed once": sampled[source] & (~sampled[target] | (source < target)),
                "Nominations": sampled[source] & (is_forward == (source < target)),
            }.items():
                rates[rows, scenario].append(is_refused(population, source[kept], target[kept]))
    print_header("Rows refused", *SCENARIOS)
    for rows in dict.fromkeys(rows for rows, _ in rates):
        print_row(rows, *(f"{np.mean(rates[rows, scenario]):.1%}" for scenario in SCENARIOS))


def generate_designs(rng, size=2000):
    """Yield each case's name, table, sample mask, formula and options."""
    cluster, x, noise = np.arange(size) // 40, rng.normal(size=size), rng.normal(size=size)
    stratum, cluster_effects = cluster // 10, rng.normal(size=size // 40)[cluster]
    table = pd.DataFrame({"x": x, "stratum": stratum, "cluster": cluster, "z": noise + rng.normal(size=size)})
    simple = rng.permutation(size) < 200
    y = x + (stratum == 0) + cluster_effects + noise
    yield "Simple random", table.assign(y=y), simple, "y ~ x", {}
    for sigma in (1, 2):
        yield (
            f"Simple random, lognormal σ = {sigma}",
            table.assign(y=np.exp(sigma * noise)),
            simple,
            "y ~ x",
            {},
        )
    probability = np.where(stratum == 0, 0.3, 0.05)
    stratified = rng.random(size) < probability
    weighted = table.assign(weight=np.where(stratified, 1 / probability, np.nan))
    yield "Stratified, in the formula", weighted.assign(y=y), stratified, "y ~ x + C(stratum)", {}
    for effect in (0, 0.4, 1):
        omitted = weighted.drop(columns="cluster").assign(y=x + effect * (stratum == 0) + noise)
        yield f"Stratified, omitted, effect {effect} SD", omitted, stratified, "y ~ x", {}
    rank = rng.permuted(np.tile(np.arange(10), (5, 1)), axis=1).ravel()[cluster]
    for count in (1, 2, 4):
        name = f"Clusters per stratum: {count}"
        yield name, table.assign(y=y), rank < count, "y ~ x + C(stratum)", {"levels": ["cluster"]}
    yield "Clusters per stratum: 2, undeclared", table.assign(y=y), rank < 2, "y ~ x + C(stratum)", {}


def print_design_table(runs, rng):
    covered = defaultdict(list)
    for _ in range(runs):
        for name, table, sampled, formula, options in generate_designs(rng):
            try:
                mean = estimate_survey(table.assign(y=table.y.where(sampled)), formula, **options).get("mean")
                covered[name].append(mean.low <= table.y.mean() <= mean.high)
            except AdjustedWalkError:
                covered[name].append(None)
    print_header("Sample", "Refused", "Coverage of the rest")
    for name, outcomes in covered.items():
        accepted = [each for each in outcomes if each is not None]
        print_row(
            name, f"{1 - len(accepted) / runs:.1%}", f"{np.mean(accepted):.1%}" if len(accepted) > 20 else "-"
        )


def print_crawl_table(runs, rng):
    twitch = load_network("twitch-de")
    population = SimulatedPopulation(twitch, with_profiles=False)
    profiles = twitch.profiles[["days"]].assign(y=np.log(twitch.profiles["views"]))
    known = {"days": profiles.days.mean(), "log(degree)": np.log(population.degrees).mean()}
    slope = np.polyfit(profiles.days, profiles.y, 1)[0]
    cases = {"all answer": (1, {}), "all answer, two means known": (1, known), "a tenth answer": (0.1, {})}
    print_header("Accounts", "Case", "RMSE", "RMSE of the weighted mean", "Coverage", "Slope within 2 SE")
    for accounts in (500, 6000):
        outcomes = defaultdict(list)
        for _ in range(runs):
            crawl = population.crawl(seed=int(rng.integers(2**31)), accounts=accounts)
            design, observed = RandomWalkDesign(crawl.walk), profiles.iloc[crawl.known].reset_index(drop=True)
            visited = observed.iloc[design.sampled_nodes]
            for case, (rate, means) in cases.items():
                responded = rng.permutation(len(visited)) < rate * len(visited)
                result = estimate_from_design(
                    design,
                    ModelFrame(visited.assign(y=visited.y.where(responded))),
                    "y ~ days",
                    neighbors=ModelFrame(observed) if rate < 1 else None,
                    auxiliary=AuxiliaryTotals(means=means),
                )
                mean, days, truth = result.get("mean"), result.parameter("days"), profiles.y.mean()
                errors = mean.value - truth, result.comparison[0].value - truth
                # A withheld interval counts as a miss.
                covered = mean.low is not None and mean.low <= truth <= mean.high
                outcomes[case].append((*errors, covered, abs(days.value - slope) < 2 * (days.se or 0)))
        for case, rows in outcomes.items():
            mse, baseline_mse, *coverages = (np.array(rows) ** 2).mean(axis=0)
            print_row(
                f"{accounts:,}",
                case,
                f"{mse**0.5:.3f}",
                f"{baseline_mse**0.5:.3f}",
                *(f"{each:.1%}" for each in coverages),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=RUNS, nargs="?", default="partial")
    parser.add_argument("--runs", type=int, help="runs of each case")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs, rng = options.runs or RUNS[options.part], np.random.default_rng(options.seed)
    printers = {
        "designs": print_design_table,
        "nominations": print_nomination_table,
        "crawl": print_crawl_table,
    }
    if options.part in printers:
        printers[options.part](runs, rng)
    else:
        print_method_table(options.part, runs, rng)
    print(
        f"\n{runs:,} runs a cell; a coverage near 95% has a standard error of {(0.0475 / runs) ** 0.5:.1%}."
    )


if __name__ == "__main__":
    main()
