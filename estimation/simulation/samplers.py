"""The samplers that Berry et al. (2018) compare the walk with. Each takes `size` distinct accounts."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from ..arrays import Ints
from .population import SimulatedPopulation
from .weighted_counts import WeightedSample


def sample_nodes(
    population: SimulatedPopulation, size: int, generator: np.random.Generator
) -> WeightedSample:
    """Sample accounts uniformly, and return their induced subgraph."""
    return _induce_subgraph(population, generator.choice(len(population), size, replace=False))


def sample_edges(
    population: SimulatedPopulation, size: int, generator: np.random.Generator
) -> WeightedSample:
    """Sample ties uniformly until they have `size` distinct endpoints."""
    endpoints = np.column_stack(population.ties.nonzero())
    ties = generator.permutation(np.flatnonzero(endpoints[:, 0] < endpoints[:, 1]))
    accounts, first = np.unique(endpoints[ties], return_index=True)
    last = np.sort(first)[size - 1]
    return _make_unweighted_sample(population, accounts[first <= last], endpoints[ties[: last // 2 + 1]])


def sample_snowball(
    population: SimulatedPopulation, size: int, generator: np.random.Generator
) -> WeightedSample:
    """Return the subgraph induced by a breadth-first search from a random account."""
    start = int(generator.integers(len(population)))
    nearest, _ = breadth_first_order(population.ties.astype(np.int8), start)
    return _induce_subgraph(population, nearest[:size])


SAMPLERS: dict[str, Callable[[SimulatedPopulation, int, np.random.Generator], WeightedSample]] = {
    "node": sample_nodes,
    "edge": sample_edges,
    "snowball": sample_snowball,
}


def _induce_subgraph(population: SimulatedPopulation, accounts: Ints) -> WeightedSample:
    subgraph = population.ties[accounts][:, accounts]
    return _make_unweighted_sample(population, accounts, accounts[np.column_stack(subgraph.nonzero())])


def _make_unweighted_sample(population: SimulatedPopulation, accounts: Ints, ties: Ints) -> WeightedSample:
    return WeightedSample(accounts, np.ones(len(accounts)), population.degrees[accounts], ties)
