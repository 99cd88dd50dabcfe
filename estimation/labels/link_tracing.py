"""Link tracing: a round also draws neighbours of the labelled members of rare groups.

Random edges almost never join two members of a rare group. A traced neighbour serves only the term for its
pair, whose inclusion probability stays known because tracing never continues from a traced account.
"""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..graphs.edge_keys import encode_edge_keys
from .inclusion import Inclusion
from .labels import UNLABELLED, Labels

MAX_RARE_SHARE = 0.1
LINK_BUDGET = 0.2
"""The fraction of a round that tracing may take from the budget for random edges."""
MAX_LINK_RATE = 8.0
"""The expected number of keys drawn for one seed in a round."""
_MAX_THRESHOLD = 1e30


def mask_members(labels: Labels, groups: tuple[str, ...]) -> Bools:
    """Return by node whether its label is one of `groups`."""
    return np.isin(labels.codes, [code for code, group in enumerate(labels.groups) if group in groups])


def compute_link_rates(
    edges: Ints, edge_rates: Floats, is_seed: Bools, codes: Ints, budget: float
) -> tuple[Ints, Floats, float]:
    """Return the edges from a seed, shape (2, n), their rates, and the summed rate of each seed.

    Each seed's rate is divided among its `edges` in proportion to `edge_rates`. The rates of the edges to
    unlabelled nodes sum to at most `budget`.
    """
    side, index = np.divmod(np.flatnonzero(is_seed[edges] & (edge_rates > 0)), max(len(edge_rates), 1))
    links = np.stack([edges[side, index], edges[1 - side, index]])
    fraction = edge_rates[index] / np.bincount(links[0], edge_rates[index])[links[0]]
    rate = min(budget / max(float(fraction[codes[links[1]] == UNLABELLED].sum()), 1e-9), MAX_LINK_RATE)
    return links, rate * fraction, rate


class LinkSample:
    """The traced edges from a node of `inclusion.accounts` to a labelled node outside them.

    Attributes:
        nodes: The distinct traced nodes, sorted.
        groups: The groups from whose members a round traced.
    """

    def __init__(self, inclusion: Inclusion, labels: Labels) -> None:
        self._inclusion, self._labels = inclusion, labels
        self._thresholds = np.minimum(inclusion.thresholds, _MAX_THRESHOLD)
        self._rounds = {index: draw.links for index, draw in enumerate(labels.draws) if draw.links}
        self.groups = {group for links in self._rounds.values() for group in links.groups}
        traced = [np.empty((2, 0), dtype=np.int64)]
        for index, links in self._rounds.items():
            is_member = mask_members(labels, links.groups)[links.edges[0]]
            traced.append(links.edges[:, is_member & (links.times < self._thresholds[index])])
        seeds, targets = edges = np.hstack(traced)
        is_outside = ~np.isin(targets, inclusion.accounts) & (labels.codes[targets] >= 0)
        self._edges = edges[:, np.isin(seeds, inclusion.accounts) & is_outside]
        self.nodes: Ints = np.unique(self._edges[1])

    def mask_traced(self, edges: Ints) -> Bools:
        """Return whether each of `edges`, shape (2, n), from a node of `inclusion.accounts`, was traced."""
        return np.isin(encode_edge_keys(edges.T), encode_edge_keys(self._edges.T))

    def compute_probability(self, edges: Ints) -> Floats:
        """Return the probability that each of `edges`, between labelled nodes, is traced from either end."""
        probability = np.zeros(edges.shape[1])
        if not (self._rounds and edges.size):
            return probability
        inclusion, edge_rates = self._inclusion, self._inclusion.compute_edge_rates(edges)
        # Shape (rounds, 2, n). The edge's own key is excluded, since it would draw the other endpoint too.
        node_rates = np.stack(
            [draw.expand_rates(len(inclusion.hazard))[edges] for draw, _ in inclusion.rounds]
        )
        node_rates = np.maximum(node_rates - edge_rates[:, None], 0)
        seed_probability, link_hazard = [], []
        for index, links in self._rounds.items():
            times = np.minimum(self._labels.list_thresholds(links.answered_counts), self._thresholds[:index])
            seed_probability.append(-np.expm1(-np.tensordot(times, node_rates[:index], 1)))
            observed, rates = inclusion.list_edge_rates(self._labels.draws[index])
            incident = np.bincount(observed.ravel(), np.tile(rates, 2), len(inclusion.hazard))[edges]
            rate = links.rate * mask_members(self._labels, links.groups)[edges] * edge_rates[index]
            link_hazard.append(self._thresholds[index] * rate / np.maximum(incident, 1e-300))
        # A node that first is a seed in some round can be traced from in that round and all later ones.
        traced = -np.expm1(-np.cumsum(link_hazard[::-1], axis=0)[::-1])
        by_seed = (np.diff(seed_probability, axis=0, prepend=0) * traced).sum(axis=0)
        probability += (by_seed * np.exp(-inclusion.hazard[edges[::-1]])).sum(axis=0)
        return probability
