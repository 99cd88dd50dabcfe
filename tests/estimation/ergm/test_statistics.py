import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from adjustedwalk.estimation import Dyads, Ergm, InputError

from .exact import FORMULA, NODES, compute_statistics_by_definition


def generate_case(size, density, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((size, size)) < density, 1)
    nodes = pd.DataFrame({"group": rng.integers(3, size=size), "age": rng.normal(size=size)})
    return (upper | upper.T).astype(float), nodes


@given(st.integers(2, 14), st.floats(0, 1), st.integers(0, 1000))
def test_statistics_and_change_statistics_match_definitions(size, density, seed):
    network, nodes = generate_case(size, density, seed)
    model = Ergm(FORMULA, nodes)
    np.testing.assert_allclose(
        model.statistics(network), compute_statistics_by_definition(network, nodes), atol=1e-9
    )

    first, second = np.nonzero(1 - np.eye(size))
    rows = np.arange(len(first))
    tied, untied = np.tile(network, (2, len(rows), 1, 1))
    tied[rows, first, second] = tied[rows, second, first] = 1
    untied[rows, first, second] = untied[rows, second, first] = 0
    changes = model.change_statistics(sparse.coo_array(network), np.column_stack([first, second]))
    np.testing.assert_allclose(
        changes,
        compute_statistics_by_definition(tied, nodes) - compute_statistics_by_definition(untied, nodes),
        atol=1e-9,
    )


def test_statistics_aligns_graph_by_node_label():
    nodes = pd.DataFrame({"home town": ["x", "y", "z"], "age": [1, 10, 100]}, index=["c", "b", "a"])
    graph = nx.Graph([("a", "b")])
    graph.add_node("c")
    statistics = Ergm("nodecov(age) + nodefactor('home town') + gwesp(0)", nodes).statistics(graph)
    assert statistics.to_dict() == {
        "nodecov(age)": 110,
        "nodefactor(home town)[y]": 1,
        "nodefactor(home town)[z]": 1,
        "gwesp(0)": 0,
    }
    graph.add_node("d")
    with pytest.raises(InputError, match="Node 'd'"):
        Ergm("edges", nodes).statistics(graph)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("edges + stars", "'stars' is not an ERGM term"),
        ("edges + gwesp(-1)", "not an ERGM term"),
        ("edges + gwesp(1, fixed=FALSE)", "not an ERGM term"),
        ("nodecov(print(1))", "not an ERGM term"),
        ("edges +", "Cannot read"),
        ("edges + edges", "edges twice"),
        ("nodecov(height)", "'height'"),
        ("nodecov(group)", "not a number in row 0"),
        ("nodematch(incomplete)", "empty in row 2"),
        ("+".join(["edges"] * 500), "100 terms"),
    ],
)
def test_ergm_rejects_invalid_formula(formula, message):
    with pytest.raises(InputError, match=message):
        Ergm(formula, NODES.assign(incomplete=[1, 1, None, 2, 2, 2]))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ([[0, 1], [0, 0]], "undirected"),
        ([[0, 2], [2, 0]], "no weights"),
        ([[0, np.nan], [np.nan, 0]], "neither 0 nor 1"),
        ([[0, 0], [0, 1]], "position 1 is a loop"),
        (np.zeros((3, 3)), "for 2 nodes"),
        ("edges.csv", "as a matrix"),
    ],
)
def test_statistics_rejects_invalid_network(network, message):
    with pytest.raises(InputError, match=message):
        Ergm("edges", 2).statistics(network)


def test_ergm_validates_arguments_before_kernel():
    model, empty = Ergm("edges + triangle", 4), np.zeros((4, 4))
    for pairs in ([[0, 4]], [[-1, 2]], [[1, 1]], [[0.5, 1]], [0, 1, 2]):
        with pytest.raises(InputError):
            model.change_statistics(empty, pairs)
    for coefficients in ([1], [1, np.nan], {"edges": 1}, "ab"):
        with pytest.raises(InputError, match="edges, triangle"):
            model.simulate(coefficients)
    with pytest.raises(InputError, match="mask"):
        model.simulate([0, 0], network=empty, unknown=Dyads.among([True]))
