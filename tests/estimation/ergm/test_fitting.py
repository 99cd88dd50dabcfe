import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse

from adjustedwalk.estimation import DegeneracyError, Dyads, Ergm, InputError, NotEnoughDataError
from adjustedwalk.estimation.ergm.chain import ErgmChain
from adjustedwalk.estimation.ergm.dyads import split_dyads
from adjustedwalk.estimation.ergm.graph import build_adjacency
from adjustedwalk.estimation.ergm.pseudolikelihood import fit_pseudolikelihood
from adjustedwalk.estimation.ergm.terms import parse_terms

from .exact import NODES, compute_exact_mle, enumerate_networks, match_observed_dyads

SMALL = build_adjacency(np.array([[0, 1], [0, 2], [1, 2], [2, 3], [3, 4], [1, 5], [4, 5]]), 6)
CLUSTERED = "edges + nodematch(group) + nodecov(age) + gwesp(0.5)"


def simulate_clustered_network(size, coefficients):
    nodes = pd.DataFrame({"group": np.arange(size) % 8, "age": np.random.default_rng(0).normal(size=size)})
    model = Ergm(CLUSTERED, nodes)
    return model, nodes, next(model.simulate(coefficients))


@pytest.mark.parametrize("missing", [[], [[0, 5], [3, 4]]])
def test_fit_mle_matches_exact_maximum_likelihood(missing):
    statistics = enumerate_networks()[1][:, [0, 3, 5]]
    expected, errors = compute_exact_mle(statistics, match_observed_dyads(SMALL.toarray(), missing))
    fit = Ergm("edges + gwesp(0.7) + nodecov(age)", NODES).fit(SMALL, unknown=Dyads.listed(missing))
    assert (np.abs(fit.coefficients - expected) < 0.1 * errors).all()
    np.testing.assert_allclose(fit.standard_errors, errors, rtol=0.2)
    assert not fit.warnings


def test_fit_mple_matches_logistic_regression():
    model, _, network = simulate_clustered_network(60, [-3.5, 1, 0.2, 0.5])
    pairs = np.column_stack(np.triu_indices(60, 1))
    reference = sm.Logit(network[pairs[:, 0], pairs[:, 1]], model.change_statistics(network, pairs)).fit(
        disp=0
    )
    fit = model.fit(network, method="mple")
    np.testing.assert_allclose(fit.coefficients, reference.params, atol=1e-7)
    np.testing.assert_allclose(fit.standard_errors, reference.bse, rtol=1e-5)
    assert [warning.code for warning in fit.warnings] == ["pseudolikelihood"]


@pytest.mark.parametrize(
    ("unknown", "observed"),
    [
        (Dyads.among(range(20, 60)), lambda i, j: i < 20),
        (Dyads.touching(range(40, 60)), lambda i, j: j < 40),
        (Dyads.listed([[0, j] for j in range(1, 60)]), lambda i, j: i > 0),
    ],
)
def test_fit_independent_model_uses_only_observed_dyads(unknown, observed):
    _, nodes, network = simulate_clustered_network(60, [-3.5, 1, 0.2, 0.5])
    model = Ergm("edges + nodecov(age)", nodes.assign(age=1e6 + 1e4 * nodes["age"]))
    pairs = np.column_stack(np.triu_indices(60, 1))
    pairs = pairs[observed(*pairs.T)]
    reference = sm.GLM(
        network[*pairs.T], model.change_statistics(network, pairs), sm.families.Binomial()
    ).fit()
    np.testing.assert_allclose(model.fit(network, unknown=unknown).coefficients, reference.params, rtol=1e-6)


def test_fit_pseudolikelihood_reports_sampling_error():
    model, nodes, network = simulate_clustered_network(500, [-6, 1.5, 0.2, 0.7])
    exhaustive = model.fit(network, method="mple")
    names, terms = parse_terms(CLUSTERED, nodes)
    observed, unknown = split_dyads(None, 500)
    chain = ErgmChain(
        terms, np.column_stack(sparse.triu(network).nonzero()), unknown, np.random.default_rng(0)
    )
    fits = [fit_pseudolikelihood(names, chain, observed, max_dyads=15_000) for _ in range(25)]
    errors = np.array([fit.coefficients - exhaustive.coefficients.to_numpy() for fit in fits])
    rmse = np.sqrt((errors**2).mean(axis=0))
    assert (rmse < 0.7 * exhaustive.standard_errors).all()
    np.testing.assert_allclose(rmse, np.sqrt(fits[0].monte_carlo_variances), rtol=0.55)


def test_fit_mple_imputes_unknown_ties():
    truth, unknown = np.array([-4.8, 1.5, 0.2, 0.6]), Dyads.among(range(80, 200))
    model, _, _ = simulate_clustered_network(200, truth)
    fits = [model.fit(network, method="mple", unknown=unknown) for network in model.simulate(truth, 8)]
    mean = np.mean([fit.coefficients for fit in fits], axis=0)
    # Four standard errors of a mean of eight.
    assert (np.abs(mean - truth) < [0.2, 0.3, 0.09, 0.19]).all()


def test_fit_rejects_degenerate_model():
    cliques = sparse.block_diag([sparse.coo_array(1 - np.eye(6))] * 8).tolil()
    cliques[0, 1] = cliques[1, 0] = 0
    for clique in range(7):
        cliques[6 * clique + 2, 6 * clique + 9] = cliques[6 * clique + 9, 6 * clique + 2] = 1
    with pytest.raises(DegeneracyError, match="gwesp"):
        Ergm("edges + triangle", 48).fit(cliques)


def test_fit_names_inestimable_term():
    path = build_adjacency(np.column_stack([np.arange(5), np.arange(1, 6)]), 6)
    with pytest.raises(NotEnoughDataError, match="triangle is infinite"):
        Ergm("edges + triangle", 6).fit(path)
    with pytest.raises(InputError, match=r"nodecov\(age\) is collinear"):
        Ergm("edges + nodecov(age)", NODES.assign(age=3)).fit(path)
    with pytest.raises(NotEnoughDataError, match="some observed pairs must be tied"):
        Ergm("edges", 6).fit(np.zeros((6, 6)))


@pytest.fixture(scope="module")
def lazega(outside_data):
    directory = outside_data / "reference"
    expected = json.loads((directory / "ergm_expected.json").read_text())
    model = Ergm(expected["lazega"]["formula"], pd.read_csv(directory / "lazega_nodes.csv"))
    return model, build_adjacency(pd.read_csv(directory / "lazega_edges.csv").to_numpy(), 36), expected


@pytest.mark.reference
def test_statistics_and_mple_match_r(lazega, outside_data):
    model, network, expected = lazega
    np.testing.assert_allclose(model.statistics(network), list(expected["lazega"]["stats"].values()))
    coefficients = model.fit(network, method="mple").coefficients
    np.testing.assert_allclose(coefficients, expected["lazega"]["mple"], atol=1e-9)
    probabilities = pd.read_csv(outside_data / "reference" / "lazega_tie_probabilities_at_mple.csv")
    actual = model.tie_probabilities(coefficients, network, probabilities[["i", "j"]])
    np.testing.assert_allclose(actual, probabilities["p"], atol=1e-9)


@pytest.mark.reference
@pytest.mark.parametrize(
    ("case", "unknown"), [("lazega", None), ("lazega_missing_block_ids_24_to_35", Dyads.among(range(24, 36)))]
)
def test_fit_mle_matches_r(lazega, case, unknown):
    model, network, expected = lazega
    fit, errors = model.fit(network, unknown=unknown), np.array(expected[case]["se"])
    assert (np.abs(fit.coefficients - np.mean(expected[case]["mle_by_seed"], axis=0)) < 0.25 * errors).all()
    np.testing.assert_allclose(fit.standard_errors, errors, rtol=0.12)


def test_to_frame_rejects_percentage_level():
    fit = Ergm("edges", 3).fit([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    with pytest.raises(InputError, match="between 0 and 1"):
        fit.to_frame(95)
