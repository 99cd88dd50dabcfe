"""Coverage of respondent-driven estimates on the two populations of R's RDS package, and their time.

As in the package's tables, 10 seeds drawn in proportion to degree (on fauxsycamore among the infected)
recruit 500 people, with 2 coupons each. Cells hold the coverage of the 95% interval, and the bias.
R's Gile bootstrap was run once, on the published table, so its column uses that standard error throughout.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from adjustedwalk.estimation.designs.respondent_driven.design import RespondentDrivenDesign
from adjustedwalk.estimation.designs.respondent_driven.forest import RecruitmentForest
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.labels import Labels
from adjustedwalk.estimation.simulation.recruitment import simulate_recruitment
from benchmarks.tables import print_table

GROUPS = ("healthy", "infected")
QUANTITIES = ("share", "rds_ii_share", "rds_i_share", "ingroup_share", "homophily", "mean_degree")


def load_population(name):
    """Return the adjacency matrix and the disease status."""
    directory = Path(os.environ["ADJUSTEDWALK_DATA"], "surveys")
    disease = pd.read_csv(directory / f"{name}_nodes.csv")["disease"].to_numpy()
    edges = pd.read_csv(directory / f"{name}_edges.csv").to_numpy().T - 1
    ties = csr_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(disease),) * 2)
    return csr_array(ties + ties.T), disease


def load_reference_se(name):
    """Return the standard error of R's Gile bootstrap on the published table."""
    path = Path(os.environ["ADJUSTEDWALK_DATA"], "surveys", "reference_values.json")
    results = json.loads(path.read_text())[name]["results"]
    return next(each["se"][0] for each in results if each["uncertainty"] == "Gile")


def measure_coverage(name, runs, count, recruit_probabilities):
    ties, disease = load_population(name)
    degrees, rng = ties.sum(axis=1), np.random.default_rng(0)
    share, ingroup = disease.mean(), disease @ ties @ disease / (disease @ degrees)
    truths = [share, share, share, ingroup, (ingroup - share) / (1 - share), degrees.mean()]
    rows, warning_count = defaultdict(list), 0
    for _ in range(runs):
        nodes, recruiters = simulate_recruitment(
            ties,
            count,
            rng,
            seed_weights=degrees * (disease if name == "fauxsycamore" else 1),
            recruit_probabilities=recruit_probabilities,
        )
        design = RespondentDrivenDesign(RecruitmentForest(recruiters), degrees[nodes], len(disease))
        result = estimate_groups(design, Labels(GROUPS, disease[nodes], ()), None)
        warning_count += any(warning.code == "seed_dependence" for warning in result.warnings)
        for quantity in QUANTITIES:
            estimate = result.get(quantity, None if quantity == "mean_degree" else "infected")
            rows[quantity].append((estimate.value, estimate.se, estimate.low, estimate.high))
    cells = []
    for estimates, truth in zip(rows.values(), truths, strict=True):
        value, se, low, high = np.array(estimates, dtype=float).T
        cells.append(f"{np.mean((low <= truth) & (truth <= high)):.1%}, {value.mean() - truth:+.3f}")
    value, se = np.array(rows["share"], dtype=float).T[:2]
    rates = np.mean(np.abs(value - share) <= 1.96 * load_reference_se(name)), warning_count / runs
    return [name, *cells, f"{se.mean() / value.std():.2f}", *(f"{each:.1%}" for each in rates)]


def measure_bottleneck(correlation, seed_count, runs, size=10_000):
    """400 respondents, where a fraction `correlation` of the ties is confined to a group."""
    rng, disease = np.random.default_rng(0), 1 * (np.arange(size) < 0.3 * size)
    source, anyone = rng.integers(0, size, (2, 5 * size))
    alike = rng.integers(*np.array([[0.3 * size, size], [0, 0.3 * size]], dtype=int)[disease[source]].T)
    target = np.where(rng.random(len(source)) < correlation, alike, anyone)
    ties = csr_array((np.ones(len(source)), (source, target)), shape=(size, size))
    ties = csr_array(1.0 * (ties + ties.T > 0))
    degrees, outcomes = ties.sum(axis=1), []
    options = {"seed_count": seed_count, "recruit_probabilities": (0.2, 0.3, 0.3, 0.2)}
    for _ in range(runs):
        nodes, recruiters = simulate_recruitment(ties, 400, rng, seed_weights=degrees, **options)
        forest = RecruitmentForest(recruiters)
        designs = [RespondentDrivenDesign(forest, degrees[nodes], each) for each in (size, None)]
        shares = [estimate_share(design, disease[nodes]) for design in designs]
        is_warned = bool(designs[0].diagnose(nodes >= 0, disease[None, nodes]).warnings)
        outcomes.append(
            [*(each.low is not None and each.low <= 0.3 <= each.high for each in shares), is_warned]
        )
    return [correlation, seed_count, *(f"{each:.1%}" for each in np.mean(outcomes, axis=0))]


def estimate_share(design, values):
    share = design.estimate_node_total(values) / design.node_weights.estimate_total()
    return design.create_interval_estimator("design", 0.95).estimate("share", share)


def measure_interval_time(repeats=50):
    """Return the CPU seconds for the weights, the share and its interval on a sample of 500."""
    ties, disease = load_population("fauxmadrona")
    degrees = ties.sum(axis=1)
    nodes, recruiters = simulate_recruitment(ties, 500, np.random.default_rng(0), seed_weights=degrees)
    start = time.process_time()
    for _ in range(repeats):
        design = RespondentDrivenDesign(RecruitmentForest(recruiters), degrees[nodes], len(disease))
        estimate_share(design, disease[nodes])
    return (time.process_time() - start) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--sample", type=int, default=500)
    parser.add_argument("--recruits", type=float, nargs="+", default=[0, 0, 1], help="P(0), P(1), ...")
    parser.add_argument("--bottleneck", action="store_true", help="use synthetic, segregated populations")
    arguments = parser.parse_args()
    if arguments.bottleneck:
        rows = (
            measure_bottleneck(each, seeds, arguments.runs) for each in (0.3, 0.7, 0.9) for seeds in (1, 10)
        )
        print_table(["Correlation", "Seeds", "Successive sampling", "RDS-II", "Warned"], rows)
        return
    print_table(
        ["Population", *QUANTITIES, "Share: se / true sd", "Share ± 1.96 of R's se", "seed_dependence"],
        (
            measure_coverage(name, arguments.runs, arguments.sample, tuple(arguments.recruits))
            for name in ("fauxmadrona", "fauxsycamore")
        ),
    )
    print(f"Successive sampling share with its interval: {1000 * measure_interval_time():.1f} ms")


if __name__ == "__main__":
    main()
