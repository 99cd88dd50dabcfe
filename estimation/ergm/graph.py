"""Building and reading the kernel's mutable graph, whose memory is O(nodes + ties)."""

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from . import kernel
from .layout import FIXED, TIES, USED, DyadSet, Graph, Terms

NO_TIES = np.empty((0, 2), np.int64)


def build_graph(terms: Terms, ties: Ints, fixed_count: int = 0) -> Graph:
    """Build the graph of distinct `ties`, of which a chain may not remove the first `fixed_count`."""
    term_count, size = terms.values.shape
    list_capacities = np.bincount(ties.ravel(), minlength=size) * 3 // 2 + 4
    capacity = 2 * len(ties) + size
    graph = Graph(
        lists=np.column_stack(
            [list_capacities.cumsum() - list_capacities, np.zeros_like(list_capacities), list_capacities]
        ),
        adjacency=np.empty((2 * int(list_capacities.sum()) + 4 * size + 8, 2), np.int32),
        slots=np.empty((capacity, 3), np.int32),
        order=np.arange(capacity, dtype=np.int32),
        counts=np.zeros(3, np.int64),
        statistics=np.zeros(term_count),
        marks=np.full(size, -1, np.int32),
        partners=np.empty((size, 3), np.int32),
    )
    graph.counts[[FIXED, USED]] = fixed_count, list_capacities.sum()
    kernel.add_ties(graph, terms, np.ascontiguousarray(ties, np.int64), np.empty(term_count))
    return graph


def get_ties(graph: Graph) -> Ints:
    """Return the endpoints, shape (ties, 2), with the fixed ties first."""
    return graph.slots[graph.order[: graph.counts[TIES]], :2].astype(np.int64)


def build_adjacency(ties: Ints, size: int, weights: Floats | None = None) -> sparse.csr_array:
    values = np.ones(2 * len(ties)) if weights is None else np.tile(weights, 2)
    endpoints = np.concatenate([ties, ties[:, ::-1]])
    return sparse.csr_array((values, (endpoints[:, 0], endpoints[:, 1])), shape=(size, size))


def compute_change_statistics(graph: Graph, terms: Terms, pairs: Ints) -> Floats:
    """Return shape (pairs, terms): the statistics with each pair tied minus those with it untied."""
    changes = np.empty((len(pairs), len(terms.kinds)))
    kernel.write_change_statistics(graph, terms, np.ascontiguousarray(pairs, np.int64), changes)
    return changes


def sample_untied_changes(
    graph: Graph, terms: Terms, dyads: DyadSet, draw_count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the change statistics and weights of an importance sample of the untied `dyads`."""
    changes, weights = np.empty((draw_count, len(terms.kinds))), np.zeros(draw_count)
    kernel.sample_untied_dyads(graph, terms, dyads, rng, changes, weights)
    return changes[weights > 0], weights[weights > 0]
