import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from adjustedwalk.estimation import DegeneracyError, Dyads, Ergm, InputError
from adjustedwalk.estimation.ergm.chain import ErgmChain, estimate_autocorrelation_time
from adjustedwalk.estimation.ergm.dyads import make_complete_dyad_set, split_dyads
from adjustedwalk.estimation.ergm.graph import NO_TIES, build_adjacency, get_ties
from adjustedwalk.estimation.ergm.terms import parse_terms

from .exact import FORMULA, NODES, PAIRS, compute_moments, enumerate_networks, match_observed_dyads

COEFFICIENTS = np.array([-0.8, -0.2, -0.3, 0.7, 0.8, 0.4])
TIES = np.array([[0, 1], [0, 2], [1, 3], [2, 3], [0, 4], [1, 5], [4, 5]])
LISTED = [[0, 1], [0, 3], [1, 2], [2, 5], [3, 4]]


@pytest.mark.parametrize(
    ("unknown", "pairs"),
    [
        (Dyads.among(range(6)), PAIRS.tolist()),
        (Dyads.among([1, 2, 3, 5]), [pair for pair in PAIRS.tolist() if not {0, 4} & set(pair)]),
        (Dyads.touching([1, 2]), [pair for pair in PAIRS.tolist() if {1, 2} & set(pair)]),
        (Dyads.listed(np.flip(LISTED)), LISTED),
    ],
)
def test_chain_matches_exact_moments(unknown, pairs):
    chain = ErgmChain(
        parse_terms(FORMULA, NODES)[1], TIES, split_dyads(unknown, 6)[1], np.random.default_rng(0)
    )
    chain.set_coefficients(COEFFICIENTS)
    trace = chain.record_trace(40_000, 40)
    possible = enumerate_networks()[1][match_observed_dyads(build_adjacency(TIES, 6).toarray(), pairs)]
    mean, covariance = compute_moments(possible, COEFFICIENTS)
    errors = np.sqrt(np.diag(covariance) * estimate_autocorrelation_time(trace) / len(trace))
    assert (np.abs(trace.mean(axis=0) - mean) < 4.5 * errors).all()
    np.testing.assert_allclose(trace.var(axis=0), np.diag(covariance), rtol=0.07)


def test_chain_statistics_survive_reallocation():
    rng = np.random.default_rng(1)
    nodes = pd.DataFrame({"group": rng.integers(4, size=80), "age": rng.normal(size=80)})
    chain = ErgmChain(parse_terms(FORMULA, nodes)[1], NO_TIES, make_complete_dyad_set(80), rng)
    capacity = len(chain.graph.order)
    chain.set_coefficients([-1, -0.02, 0.01, 0.2, 0.5, 1])
    chain.run_proposals(50_000)
    assert chain.free_tie_count > 4 * capacity
    recomputed = Ergm(FORMULA, nodes).statistics(build_adjacency(get_ties(chain.graph), 80))
    np.testing.assert_allclose(chain.graph.statistics, recomputed)


def test_simulate_discards_burn_in():
    # R's ergm 4.12 gives 9,489 ties with a standard deviation of 111.
    [network] = Ergm("edges + gwesp(1)", 1000).simulate([-4.18, 0.2])
    assert network.nnz / 2 == pytest.approx(9489, abs=500)


def test_simulate_mixes_with_small_groups():
    size = 20_000
    model = Ergm("edges + nodematch(home)", pd.DataFrame({"home": np.arange(size) // 2}))
    [network] = model.simulate({"nodematch(home)": 14, "edges": -13})
    ties, at_home = model.statistics(network)
    assert at_home == pytest.approx(size / 2 * expit(1), abs=200)
    assert ties - at_home == pytest.approx(size**2 / 2 * expit(-13), abs=100)


def test_simulate_draws_are_uncorrelated_and_reproducible():
    model = Ergm("edges", 40)
    counts = [network.nnz / 2 for network in model.simulate([logit(0.2)], 300, seed=3)]
    assert np.var(counts) == pytest.approx(780 * 0.2 * 0.8, rel=0.35)
    assert abs(np.corrcoef(counts[1:], counts[:-1])[0, 1]) < 0.25
    assert [network.nnz / 2 for network in model.simulate([logit(0.2)], 5, seed=3)] == counts[:5]


def test_simulate_preserves_observed_dyads():
    model = Ergm("edges + gwesp(0.5)", 60)
    [network] = model.simulate([-3, 0.4])
    for draw in model.simulate([-3, 0.4], 3, network=network, unknown=Dyads.among(np.arange(60) >= 20)):
        assert (draw[:20] != network[:20]).nnz == 0
        assert (draw != network).nnz > 0


@pytest.mark.parametrize("size", [30, 400])
def test_simulate_rejects_divergent_model(size):
    with pytest.raises(DegeneracyError, match="diverge"):
        Ergm("edges + triangle", size).simulate([logit(6 / size), 2])


def test_simulate_rejects_excessive_expected_ties():
    with pytest.raises(InputError, match="the limit is 20,000,000"):
        Ergm("edges", 100_000).simulate([0])
