"""Inclusion probabilities of the label sample, over all rounds."""

from functools import cached_property
from typing import Protocol

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..graphs.edge_keys import encode_edge_keys
from .labels import Draw, Labels


class LabelSample(Protocol):
    """What the correction needs of a probability sample of labels. See `Inclusion` for the members."""

    accounts: Ints
    cluster: Ints

    @property
    def probability(self) -> Floats: ...

    def compute_joint_probability(self, edges: Ints) -> Floats: ...


class Inclusion:
    """The labels that form a probability sample: each draw's answers up to its first gap.

    A node's hazard sums over the rounds. Later rates depend on earlier labels, but a labelled node's are
    computed with its label held out, so they are those that it would have faced had it not been drawn.

    Attributes:
        rounds: Each draw, with the length of its answered prefix.
        thresholds: By round, the key below which its accounts are in the sample.
        hazard: By node, minus the logarithm of its probability of not being labelled.
        accounts: The labelled nodes of the sample, sorted.
        cluster: For each of `accounts`, an index that it shares with a node drawn through the same edge.
    """

    def __init__(self, design: SamplingDesign, labels: Labels) -> None:
        self._design, self._codes, node_count = design, labels.codes, design.node_count
        self.rounds = [(draw, labels.count_answered(draw)) for draw in labels.draws]
        self.thresholds = labels.list_thresholds([count for _, count in self.rounds])
        self.hazard = np.zeros(node_count)
        self._edges_by_stage: dict[tuple[bytes, bool], Ints] = {}
        cluster_key = np.full(node_count, -1)
        for round_index, (draw, threshold) in enumerate(zip(labels.draws, self.thresholds, strict=True)):
            eligible, rates = draw.select_eligible()
            self.hazard[eligible] += threshold * rates.astype(float)
            keys = draw.links.own_times if draw.links else draw.times[:-1]
            cluster = np.searchsorted(np.sort(keys), keys[keys < threshold])
            cluster_key[draw.drawn[keys < threshold]] = round_index * node_count + cluster
        self.accounts: Ints = np.flatnonzero((cluster_key >= 0) & (labels.codes >= 0))
        self.cluster: Ints = np.unique(cluster_key[self.accounts], return_inverse=True)[1]

    @cached_property
    def probability(self) -> Floats:
        """By node."""
        return -np.expm1(-self.hazard)

    def count_answers(self, domain_mask: Bools) -> int:
        """Return the number of answers before a gap, including a last one whose pair is unanswered."""
        if not self.rounds:
            return 0
        answered = np.unique(np.concatenate([draw.drawn[:count] for draw, count in self.rounds]))
        return int((domain_mask[answered] & (self._codes[answered] >= 0)).sum())

    def compute_joint_probability(self, edges: Ints) -> Floats:
        """Return the probability that both endpoints are labelled, for `edges` of shape (2, n)."""
        first, second = self.hazard[edges]
        return compute_pair_probability(first, second, self.compute_edge_hazard(edges))

    def compute_edge_hazard(self, edges: Ints) -> Floats:
        """Return the part of each endpoint's `hazard` that comes from the edge's own sampling keys."""
        hazard = np.zeros(edges.shape[1])
        for threshold, rates in zip(self.thresholds, self.compute_edge_rates(edges), strict=True):
            hazard[rates > 0] += threshold * rates[rates > 0]
        return hazard

    def compute_edge_rates(self, edges: Ints) -> Floats:
        """Return by round and edge the summed rate of its keys, for `edges` of shape (2, n)."""
        keys, edge_index = np.unique(encode_edge_keys(edges.T), return_inverse=True)
        is_endpoint = np.zeros(len(self.hazard), dtype=bool)
        is_endpoint[edges] = True
        totals = np.zeros((len(self.rounds), len(keys)))
        for total, (draw, _) in zip(totals, self.rounds if len(keys) else [], strict=False):
            observed, rates = self.list_edge_rates(draw, is_endpoint)
            observed_keys = encode_edge_keys(observed.T)
            index = np.minimum(np.searchsorted(keys, observed_keys), len(keys) - 1)
            total += np.bincount(index, rates * (keys[index] == observed_keys), len(keys))
        return totals[:, edge_index]

    def list_edge_rates(self, draw: Draw, node_mask: Bools | None = None) -> tuple[Ints, Floats]:
        """Return the edges that `draw` could select, within `node_mask` if given, and their rates."""
        if (stage := (draw.steps.tobytes(), draw.listed)) not in self._edges_by_stage:
            frame = self._design.restore_stage(draw.steps, include_listed=draw.listed)
            self._edges_by_stage[stage] = frame.observed_edges
        edges = self._edges_by_stage[stage]
        edges = edges if node_mask is None else edges[:, node_mask[edges[0]] & node_mask[edges[1]]]
        return edges, draw.compute_edge_rates(edges, len(self.hazard))


def compute_pair_probability(first: Floats, second: Floats, shared: Floats) -> Floats:
    """Return the probability of two events, given their hazards and the part that these have in common."""
    shared = np.minimum(shared, np.minimum(first, second))
    shared = np.where(np.isinf(shared), 0, shared)
    joint: Floats = -np.expm1(-shared) + np.exp(-shared) * (
        np.expm1(shared - first) * np.expm1(shared - second)
    )
    return joint
