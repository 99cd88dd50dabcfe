"""Error and coverage of the CN total under ERGM imputation, with correct and misspecified terms.

The sampled people's rows are known, and the coefficients are estimated from them. Each run has its own
network and sample, which serve several responses.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse

from adjustedwalk.estimation import AdjustedWalkError, Ergm
from adjustedwalk.estimation.survey.ergm_fills import change_statistic_fill, conditional_fill
from adjustedwalk.estimation.survey.imputation.edge_imputation import impute_by_density
from adjustedwalk.estimation.survey.models import fit_model
from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import KnownTies
from benchmarks.tables import print_header, print_row

SIZE, SAMPLED, RESPONSES = 400, 60, 10
GROUPED = "edges + nodecov(x) + nodematch(group) + gwesp(0.5)"
# The imputation model's terms. None selects the default.
SCENARIOS = {
    "Clustered; degree follows x": None,
    "Groups that differ in x; terms name them": GROUPED,
    "Groups that differ in x; default terms": None,
    "Heavy-tailed degrees": None,
}


def generate_population(scenario: str, rng: np.random.Generator) -> tuple[sparse.csr_array, pd.DataFrame]:
    group, x = np.arange(SIZE) % 10, rng.normal(size=SIZE)
    grouped = scenario.startswith("Groups")
    if grouped:
        x = (x + rng.normal(size=10)[group]) / np.sqrt(2)
    people = pd.DataFrame({"x": x, "group": group})
    if scenario.startswith("Heavy"):
        activity = 1 + rng.pareto(1.5, SIZE)
        upper = np.triu(rng.random((SIZE, SIZE)) < 10 * np.outer(activity, activity) / SIZE / 9, 1)
        return sparse.csr_array(upper | upper.T, dtype=float), people
    coefficients = [-5.2, 0.05, 2.5, 0.4] if grouped else [-4.4, 0.15, 0, 0.4]
    return next(Ergm(GROUPED, people).simulate(coefficients, seed=rng)), people


def run_trial(scenario: str, run: int) -> Iterator[tuple[str, float, float]]:
    """Yield each method's MSE and coverage over the responses, or NaN if it raised an error."""
    rng = np.random.default_rng([list(SCENARIOS).index(scenario), run])
    ties, people = generate_population(scenario, rng)
    design = np.column_stack([np.ones(SIZE), 2.6 * people["x"]])
    sample = np.sort(rng.choice(SIZE, SAMPLED, replace=False))
    known = KnownTies(ties=ties, sampled=np.isin(np.arange(SIZE), sample))
    full, rows = SurveyPopulation(design=design, sample=sample, known=known), known.restrict_to("ss+sr")
    mean = 40 + 5 * design[:, 1] + 2 * (full.ties.averaging @ design[:, 1])
    responses = mean + rng.normal(size=(RESPONSES, SIZE))
    populations = {"Full network": full, "Standard": full}
    populations["density"] = replace(full, known=rows, fill=impute_by_density(rows))
    for name, impute in [("ergm", change_statistic_fill), ("mcmc", conditional_fill)]:
        try:
            fill = impute(rows, terms=SCENARIOS[scenario], people=people, covariates=design, seed=run)
            populations[name] = replace(full, known=rows, fill=fill)
        except AdjustedWalkError:
            yield name, np.nan, np.nan
    for name, population in populations.items():
        fits = [
            fit_model("standard" if name == "Standard" else "cn", population, y[sample]) for y in responses
        ]
        errors = np.array([fit.totals[0] for fit in fits]) - responses.sum(axis=1)
        yield name, np.mean(errors**2), np.mean(np.abs(errors) <= [fit.compute_margins()[0] for fit in fits])


def tabulate_trial(scenario: str, run: int) -> pd.DataFrame:
    return pd.DataFrame(run_trial(scenario, run), columns=["method", "mse", "coverage"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    methods = ["Standard", "density", "ergm", "mcmc"]
    print("MSE relative to the full network's; coverage in % with its Monte Carlo error.\n")
    print_header("Network", *methods, "Refused")
    for scenario in SCENARIOS:
        table = pd.concat(
            Parallel(options.jobs)(delayed(tabulate_trial)(scenario, run) for run in range(options.runs))
        )
        means, errors = table.groupby("method").mean(), table.groupby("method")["coverage"].sem()
        mse = means["mse"] / means["mse"]["Full network"]
        cells = [f"{mse[m]:.1f}; {100 * means['coverage'][m]:.1f} ±{100 * errors[m]:.1f}" for m in methods]
        print_row(scenario, *cells, table["mse"].isna().sum())


if __name__ == "__main__":
    main()
