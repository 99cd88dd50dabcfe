from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax

from adjustedwalk.estimation import Ergm, InputError
from adjustedwalk.estimation.ergm.graph import build_adjacency
from adjustedwalk.estimation.survey import ergm_fills
from adjustedwalk.estimation.survey.ergm_fills import change_statistic_fill, conditional_fill
from adjustedwalk.estimation.survey.models import fit_model
from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import KnownTies

from ..ergm.exact import FORMULA, NODES, PAIRS, enumerate_networks, match_observed_dyads

COEFFICIENTS = [-3, -0.03, -0.1, 0.5, 0.8, 0.3]


def generate_survey(size, sampled, extent="ss+sr", seed=0):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"group": rng.integers(3, size=size), "age": rng.normal(size=size)})
    odds = 8 / size * np.exp(0.3 * np.add.outer(*[people["age"].to_numpy()] * 2))
    ties = build_adjacency(np.argwhere(np.triu(rng.random((size, size)) < odds / (1 + odds), 1)), size)
    return KnownTies(ties=ties, sampled=np.arange(size) < sampled).restrict_to(extent), people, ties


def to_dense(fill, size):
    return fill.add_to(sparse.csr_array((size, size))) @ np.eye(size)


@pytest.mark.parametrize(
    ("size", "extent", "tolerance"), [(40, "ss+sr", 0), (40, "ss", 0), (200, "ss+sr", 0.04)]
)
def test_change_statistic_fill_matches_tie_probabilities(size, extent, tolerance):
    known, people, _ = generate_survey(size, 12, extent)
    pairs = np.column_stack(np.triu_indices(size, 1))
    pairs = pairs[pairs[:, 1 if extent == "ss" else 0] >= 12]
    probabilities = Ergm(FORMULA, people).tie_probabilities(COEFFICIENTS, known.ties, pairs)
    fill = change_statistic_fill(known, terms=FORMULA, people=people, coefficients=COEFFICIENTS)
    expected = build_adjacency(pairs, size, probabilities).toarray()
    np.testing.assert_allclose(to_dense(fill, size), expected, rtol=tolerance, atol=1e-12)


def test_conditional_fill_matches_exact_conditional_mean(monkeypatch):
    monkeypatch.setattr(ergm_fills, "DRAW_COUNT", 1500)
    ties, coefficients = (
        build_adjacency(np.array([[0, 1], [0, 2], [0, 3], [1, 3], [1, 5]]), 6),
        [-1, -0.1, 0, 0.8, 1, 0.5],
    )
    known = KnownTies(ties=ties, sampled=np.arange(6) < 2, extent="ss+sr")
    possible = match_observed_dyads(ties.toarray(), PAIRS[PAIRS[:, 0] >= 2].tolist())
    matrices, statistics = (table[possible] for table in enumerate_networks())
    expected = np.tensordot(softmax(statistics @ coefficients), matrices, 1) - ties.toarray()
    fill = conditional_fill(known, terms=FORMULA, people=NODES, coefficients=coefficients)
    np.testing.assert_allclose(to_dense(fill, 6), expected, atol=0.055)


@pytest.mark.parametrize("impute", [change_statistic_fill, conditional_fill])
def test_variance_includes_imputation_and_coefficient_error(impute, monkeypatch):
    monkeypatch.setattr(ergm_fills, "DRAW_COUNT", 20)
    z_scores = []
    for seed in range(30):
        known, people, ties = generate_survey(200, 30, seed=seed)
        x = people["age"].to_numpy()
        averages = ties @ x / np.maximum(ties.sum(axis=1), 1)
        # With almost no noise, the whole error comes from the unknown ties.
        y = x + averages + np.random.default_rng(seed).normal(0, 1e-3, 200)
        fill = impute(known, terms="edges + nodecov(age)", people=people, seed=seed)
        population = SurveyPopulation(
            design=np.column_stack([x**0, x]), sample=np.arange(30), known=known, fill=fill
        )
        fit = fit_model("cn", population, y[:30])
        z_scores.append((fit.totals[0] - y.sum()) / np.sqrt(fit.variances[0]))
    assert 0.6 < np.sqrt(np.mean(np.square(z_scores))) < 1.55


@pytest.mark.parametrize("impute", [change_statistic_fill, conditional_fill])
def test_default_terms_include_covariates(impute):
    known, people, ties = generate_survey(150, 50)
    expected = to_dense(impute(known, covariates=np.column_stack([np.ones(150), people["age"]])), 150).sum(
        axis=1
    )
    assert not expected[:50].round(9).any()
    assert expected.sum() == pytest.approx(ties[50:, 50:].sum(), rel=0.35)
    assert np.corrcoef(expected[50:], people["age"][50:])[0, 1] > 0.8


@pytest.mark.parametrize("impute", [change_statistic_fill, conditional_fill])
def test_directed_or_weighted_networks_are_rejected(impute):
    known, _, _ = generate_survey(40, 12)
    for other in (replace(known, directed=True), replace(known, ties=2 * known.ties)):
        with pytest.raises(InputError, match="undirected ties without weights"):
            impute(other)
    with pytest.raises(InputError, match="nothing to impute"):
        impute(replace(known, extent="full"))


def test_oversized_networks_are_rejected():
    size = 200_000
    ties = build_adjacency(np.column_stack([np.arange(4000) % 50, np.arange(50, 4050)]), size)
    known = KnownTies(ties=ties, sampled=np.arange(size) < 50, extent="ss+sr")
    with pytest.raises(InputError, match="draws up to 100,000 ties"):
        conditional_fill(known)
    people = pd.DataFrame({"home": np.arange(size) // 4})
    with pytest.raises(InputError, match="2,000 classes"):
        change_statistic_fill(known, terms="edges + nodematch(home)", people=people, coefficients=[-9, 5])
    star = build_adjacency(np.column_stack([np.zeros(4000, int), np.arange(1, 4001)]), size)
    with pytest.raises(InputError, match="sampled partner in common"):
        change_statistic_fill(replace(known, ties=star), terms="edges + triangle")
