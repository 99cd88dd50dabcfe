import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from adjustedwalk.estimation import InputError
from adjustedwalk.estimation.graphs.edge_keys import decode_edge_keys, encode_edge_keys
from adjustedwalk.estimation.graphs.generators import generate_homophilous_graph


def attach_by_definition(size, in_minority, preference, generator):
    """Implement the paper's definition, with a full probability vector for each new node."""
    degree, ties = np.array([1.0] * 4 + [4] + [0] * (size - 5)), [(4, target) for target in range(4)]
    for node in range(5, size):
        weights = degree * np.where(in_minority == in_minority[node], preference, 1 - preference)
        targets = generator.choice(size, 4, replace=False, p=weights / weights.sum())
        degree[targets] += 1
        degree[node] = 4
        ties += [(node, target) for target in targets]
    return np.array(ties)


def test_homophilous_graph_is_simple_and_connected():
    ties, in_minority = generate_homophilous_graph(2000, 0.15, seed=3)
    assert len(np.unique(ties, axis=0)) == len(ties) == 4 * 1996
    assert (ties[:, 0] > ties[:, 1]).all()
    assert in_minority.sum() == 300
    assert connected_components(coo_array((np.ones(len(ties)), ties.T), shape=(2000, 2000)))[0] == 1


@pytest.mark.parametrize("preference", [0.2, 0.8])
def test_homophilous_graph_matches_reference_implementation(preference):
    def summarize_graph(ties, in_minority):
        endpoints = in_minority[ties]
        return [endpoints.all(axis=1).mean(), endpoints.mean(), (np.bincount(ties.ravel()) == 4).mean()]

    differences = []
    for seed in range(12):
        ties, in_minority = generate_homophilous_graph(400, 0.3, preference, seed=seed)
        reference = attach_by_definition(400, in_minority, preference, np.random.default_rng(seed))
        differences.append(
            np.subtract(summarize_graph(ties, in_minority), summarize_graph(reference, in_minority))
        )
    assert np.abs(np.mean(differences, axis=0)).max() < 0.025


def test_homophilous_graph_is_determined_by_seed():
    first, repeated, other = (generate_homophilous_graph(200, seed=seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"size": 4}, "size"),
        ({"size": 10**9}, "size"),
        ({"minority": 1e-9}, "empty"),
        ({"minority": float("nan")}, "minority"),
        ({"preference": 1}, "preference"),
    ],
)
def test_homophilous_graph_rejects_invalid_settings(settings, cause):
    with pytest.raises(InputError, match=cause):
        generate_homophilous_graph(**settings)


@given(st.lists(st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 2**31 - 1)), min_size=1))
def test_edge_keys_sort_like_ordered_pairs(edges):
    keys = encode_edge_keys(np.array(edges, np.int32))
    assert decode_edge_keys(np.sort(keys)).tolist() == sorted(map(sorted, edges))
