"""A small version of the study of Suesse and Chambers (2013), against their published figures."""

from dataclasses import replace

import numpy as np
import pytest

from adjustedwalk.estimation import simulate_survey
from adjustedwalk.estimation.simulation.survey.networks import draw_networks
from adjustedwalk.estimation.simulation.survey.published import SAMPLED, SIZE, load_published_figures
from adjustedwalk.estimation.simulation.survey.study import KEYS
from adjustedwalk.estimation.survey.imputation.edge_imputation import impute_by_density
from adjustedwalk.estimation.survey.models import fit_model
from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import KnownTies

PUBLISHED = load_published_figures().set_index(KEYS)["published"]


def test_ergm_interval_lengths_match_published_table():
    cells = simulate_survey(runs=12, networks=["ergm"], jobs=1).cells.join(PUBLISHED, on=KEYS)
    cells = cells[(cells["measure"] == "length") & cells["published"].notna()]
    # Two published cells exceed the length at the maximum likelihood:
    # see docs/measurements/published-tables.md.
    cells = cells[~((cells["truth"] == "cn") & cells["predictor"].str.startswith("AR SS+SR"))]
    # The divisor of the residual variance accounts for up to 2%, and the published rounding for 0.005.
    tolerance = 0.02 * cells["published"] + 0.005 + 3 * cells["se"]
    assert len(cells) == 34
    assert (cells["se"] < 0.04 * cells["published"]).all()
    assert cells[(cells["value"] - cells["published"]).abs() > tolerance].to_dict("records") == []


def test_ergm_contextual_column_matches_published_tables():
    rng, outcomes = np.random.default_rng(0), []
    [ties] = draw_networks("ergm", SIZE, 1, rng)
    for _ in range(600):
        x, sample = rng.integers(1, 10, SIZE) * 1.0, np.sort(rng.choice(SIZE, SAMPLED, replace=False))
        known = KnownTies(ties=ties, sampled=np.isin(np.arange(SIZE), sample))
        full = SurveyPopulation(design=np.column_stack([np.ones(SIZE), x]), sample=sample, known=known)
        rows = known.restrict_to("ss+sr")
        imputed = replace(full, known=rows, fill=impute_by_density(rows))
        y = 40 + 5 * x + 2 * (full.ties.averaging @ x) + rng.normal(size=SIZE)
        fits = [fit_model(*each, y[sample]) for each in (("cn", full), ("cn", imputed), ("standard", full))]
        outcomes.append([(fit.totals[0] - y.sum(), 1.96 * fit.plug_in_variances[0] ** 0.5) for fit in fits])
    errors, margins = np.transpose(outcomes)
    mse = (errors**2).mean(axis=1)
    mse[1:] /= mse[0]
    # The tolerances are about three standard errors of the difference.
    for index, (predictor, tolerance) in enumerate({"BLUP": 0.2, "CN SS+SR/2": 0.1, "Standard": 0.2}.items()):
        expected = {each: PUBLISHED["ergm", "cn", predictor, each] for each in ("mse", "bias", "coverage")}
        assert mse[index] == pytest.approx(expected["mse"], rel=tolerance)
        assert errors[index].mean() == pytest.approx(expected["bias"], abs=0.14 * errors[index].std())
        coverage = np.mean(np.abs(errors[index]) <= margins[index])
        assert coverage == pytest.approx(expected["coverage"], abs=0.035)


def compute_gang_length(has_self_ties):
    """Return the exact 95% length for a total under ND, with a known variance, averaged over samples."""
    block = np.ones((10, 10)) - np.eye(10) * (not has_self_ties)
    multiplier = np.linalg.inv(np.eye(10) - 0.5 * block / block.sum(axis=1))
    covariance = multiplier @ multiplier.T
    between, within = covariance[0, 1], covariance[0, 0] - covariance[0, 1]
    counts = np.random.default_rng(0).multivariate_hypergeometric([10] * 100, SAMPLED, 200)
    # 1' V^-1 1 over the sample; every row of V sums to `row_sum`.
    information, row_sum = (counts / (within + between * counts)).sum(axis=1), within + 10 * between
    variance = SIZE * row_sum - row_sum**2 * information + (SIZE - row_sum * information) ** 2 / information
    return 2 * 1.96 * np.sqrt(variance).mean()


def test_published_gang_length_implies_ties_to_oneself():
    published = PUBLISHED["gang", "nd", "BLUP", "length"]
    assert compute_gang_length(has_self_ties=True) == pytest.approx(published, rel=0.01)
    assert compute_gang_length(has_self_ties=False) < 0.97 * published
