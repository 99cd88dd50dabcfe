"""Inclusion probabilities of the accounts that are labelled for two variables.

Rounds with equal index and seed read the same random numbers, so by default two variables' draws overlap
far more than independent ones would. The product of their probabilities would then be wrong.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from ..arrays import Floats, Ints
from ..designs.base import SamplingDesign
from ..graphs.edge_keys import encode_edge_keys
from .inclusion import Inclusion, compute_pair_probability
from .labels import Draw, LabelVariable

MAX_HAZARD = 100.0
"""Replaces infinity, so that differences of hazards are defined. Its probability rounds to 1."""


class _KeyHazards(NamedTuple):
    """The hazard of each sampling key of a round, in the order of its random numbers."""

    nodes: Ints
    node_hazard: Floats
    edges: Ints
    edge_hazard: Floats


class JointInclusion:
    """The nodes that are in the label samples `inclusions` of both `variables`.

    If one sample is fully labelled for the other variable too, that sample is used whole.

    Attributes:
        accounts, cluster: As in `Inclusion`.
        union, union_cluster: The same for the nodes of either sample, with the same cluster indices.
    """

    def __init__(
        self, design: SamplingDesign, variables: Sequence[LabelVariable], inclusions: Sequence[Inclusion]
    ) -> None:
        self._design, self._variables, self._inclusions = design, variables, inclusions
        first, second = inclusions
        is_labelled = np.all([each.labels.codes >= 0 for each in variables], axis=0)
        complete = [each for each in inclusions if is_labelled[each.accounts].all()]
        self._complete = max(complete, key=lambda each: len(each.accounts), default=None)
        self.accounts: Ints = (
            self._complete.accounts if self._complete else np.intersect1d(first.accounts, second.accounts)
        )
        self.union: Ints = np.union1d(first.accounts, second.accounts)
        count = len(self.union)
        nodes = np.searchsorted(self.union, np.append(first.accounts, second.accounts))
        clusters = np.append(count + first.cluster, 2 * count + second.cluster)
        links = coo_array((np.ones(len(nodes)), (nodes, clusters)), shape=(3 * count,) * 2)
        component = connected_components(links, directed=False)[1][:count]
        self.union_cluster: Ints = np.unique(component, return_inverse=True)[1]
        self.cluster: Ints = self.union_cluster[np.searchsorted(self.union, self.accounts)]

    @cached_property
    def probability(self) -> Floats:
        """By node."""
        return self._complete.probability if self._complete else compute_pair_probability(*self._hazards)

    def compute_joint_probability(self, edges: Ints) -> Floats:
        """Return the probability that both endpoints have both labels, for `edges` of shape (2, n)."""
        if self._complete:
            return self._complete.compute_joint_probability(edges)
        keys, edge_index = np.unique(encode_edge_keys(edges.T), return_inverse=True)
        shared = np.zeros(len(keys))
        for each in self._shared_keys if len(keys) else []:
            shared_keys = encode_edge_keys(each.edges.T)
            matched = np.isin(shared_keys, keys)
            np.add.at(shared, np.searchsorted(keys, shared_keys[matched]), each.edge_hazard[matched])
        own = np.stack([*(each.compute_edge_hazard(edges) for each in self._inclusions), shared[edge_index]])
        own = np.minimum(own, self._hazards[:, edges].min(axis=1))
        # Given which samples drew the edge itself, the endpoints' remaining keys are independent.
        remaining = self._hazards[:, edges] - own[:, None]
        edge_in_both, (edge_in_first, edge_in_second) = compute_pair_probability(*own), -np.expm1(-own[:2])
        in_first, in_second = np.expm1(-remaining[:2]).prod(axis=1)
        in_both = compute_pair_probability(*remaining).prod(axis=0)
        joint: Floats = (
            edge_in_both
            + (edge_in_first - edge_in_both) * in_second
            + (edge_in_second - edge_in_both) * in_first
            + (1 - edge_in_first - edge_in_second + edge_in_both) * in_both
        )
        return joint

    @cached_property
    def _hazards(self) -> Floats:
        """Shape (3, node_count): the hazard in each sample, and the part that the two have in common."""
        shared = np.zeros(self._design.node_count)
        for each in self._shared_keys:
            shared[each.nodes] += each.node_hazard
            for endpoints in each.edges:
                shared += np.bincount(endpoints, each.edge_hazard, len(shared))
        return np.minimum([*(each.hazard for each in self._inclusions), shared], MAX_HAZARD)

    @cached_property
    def _shared_keys(self) -> list[_KeyHazards]:
        return list(self._find_shared_keys())

    def _find_shared_keys(self) -> Iterator[_KeyHazards]:
        """Yield by round the keys that both draws took from one random number, with the smaller hazard."""
        rounds = (
            zip(variable.seeds, inclusion.rounds, inclusion.thresholds, strict=False)
            for variable, inclusion in zip(self._variables, self._inclusions, strict=True)
        )
        for first_round, second_round in zip(*rounds, strict=False):
            if first_round[0] != second_round[0]:
                continue
            first, second = (
                self._compute_key_hazards(draw, threshold)
                for _, (draw, _), threshold in (first_round, second_round)
            )
            node_count = min(len(first.nodes), len(second.nodes))
            nodes = np.flatnonzero(first.nodes[:node_count] == second.nodes[:node_count])
            # The edges' random numbers follow the nodes'.
            is_aligned = len(first.nodes) == len(second.nodes)
            edge_count = is_aligned * min(len(first.edge_hazard), len(second.edge_hazard))
            edges = np.flatnonzero((first.edges[:, :edge_count] == second.edges[:, :edge_count]).all(axis=0))
            yield _KeyHazards(
                first.nodes[nodes],
                np.minimum(first.node_hazard[nodes], second.node_hazard[nodes]),
                first.edges[:, edges],
                np.minimum(first.edge_hazard[edges], second.edge_hazard[edges]),
            )

    def _compute_key_hazards(self, draw: Draw, threshold: float) -> _KeyHazards:
        """Reconstruct the order in which `draw_labels` generated the keys."""
        frame = self._design.restore_stage(draw.steps, include_listed=draw.listed)
        rates = draw.expand_rates(frame.node_count)
        is_eligible, node_count = rates > 0, len(rates)
        nodes = frame.frame_nodes if draw.tie_rates[0].any() else np.flatnonzero(is_eligible)
        nodes = nodes[is_eligible[nodes]]
        edges = frame.observed_edges[:, is_eligible[frame.observed_edges].all(axis=0)]
        edge_rates = draw.compute_edge_rates(edges, node_count)
        incident_rates = np.bincount(edges.ravel(), np.tile(edge_rates, 2), node_count)
        threshold = min(threshold, 1e100)
        node_rates = np.maximum(rates - incident_rates, 0)[nodes]
        return _KeyHazards(nodes, threshold * node_rates, edges, threshold * edge_rates)
