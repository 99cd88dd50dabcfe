"""The edges with a labelled endpoint, and among them the pairs with two."""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..graphs.edge_keys import encode_edge_keys
from ..inference.weights import UnitWeights
from ..labels.inclusion import LabelSample
from ..labels.link_tracing import LinkSample


def locate_endpoints(units: Ints, node_mask: Bools) -> tuple[Ints, Ints]:
    """Return the row and the column of each entry of `units` that is in `node_mask`."""
    # A flat search is many times faster than `np.nonzero` in two dimensions.
    return np.divmod(np.flatnonzero(node_mask[units]), max(units.shape[1], 1))


class LabelledEdges:
    """One row for each labelled endpoint of an edge, so a labelled pair has two.

    `label_index` gives each node's index among the labelled nodes, or -1.

    Attributes:
        unit, label, neighbour: By row, the edge's unit, the endpoint's label index and the other node.
        side: By row, 0 if the endpoint is the edge's first, otherwise 1.
        pair_rows: The rows whose neighbour is labelled too.
        first_label, second_label, joint_probability, same_cluster, weight: By pair row.
        traced_rows: The rows whose neighbour was labelled by link tracing.
        traced_label, traced_probability: By traced row, the neighbour's index in `links.nodes`, and the
            probability that the pair is labelled.
        overcount: By distinct pair, the multiple of its squared error that its two labels count in excess.
        exclusive_fraction: By distinct pair, the fraction of its weight that rests on one replicate group.
    """

    def __init__(
        self,
        edges: UnitWeights,
        inclusion: LabelSample,
        label_index: Ints,
        domain_mask: Bools,
        links: LinkSample | None = None,
    ) -> None:
        is_labelled = (label_index >= 0) & domain_mask
        self.side, self.unit = locate_endpoints(edges.units, is_labelled)
        self.label = label_index[edges.units[self.side, self.unit]]
        self.neighbour = edges.units[1 - self.side, self.unit]
        self.pair_rows = np.flatnonzero(is_labelled[self.neighbour])
        self.first_label, self.second_label = (
            self.label[self.pair_rows],
            label_index[self.neighbour[self.pair_rows]],
        )
        pair_units = self.unit[self.pair_rows]
        endpoints, self.weight = edges.units[:, pair_units], edges.weight[pair_units]
        self.joint_probability = inclusion.compute_joint_probability(endpoints)
        self.same_cluster = inclusion.cluster[self.first_label] == inclusion.cluster[self.second_label]
        _, first, self._pair_index = np.unique(
            encode_edge_keys(endpoints.T), return_index=True, return_inverse=True
        )
        neither_probability = 1 - inclusion.probability[endpoints].sum(axis=0) + self.joint_probability
        self.overcount = (neither_probability * ~self.same_cluster)[first]
        self.traced_rows = self.traced_label = np.empty(0, dtype=np.int64)
        self.traced_probability = np.empty(0)
        if links and links.groups:
            self.joint_probability = self.joint_probability + links.compute_probability(endpoints)
            rows = np.flatnonzero(np.isin(self.neighbour, links.nodes) & domain_mask[self.neighbour])
            self.traced_rows = rows[links.mask_traced(edges.units[:, self.unit[rows]])]
            self.traced_label = np.searchsorted(links.nodes, self.neighbour[self.traced_rows])
            traced = edges.units[:, self.unit[self.traced_rows]]
            self.traced_probability = inclusion.compute_joint_probability(traced) + links.compute_probability(
                traced
            )
        self._distinct_pairs = np.unique(
            np.sort(edges.units[:, np.append(pair_units, self.unit[self.traced_rows])], axis=0), axis=1
        )
        exclusive_weight = self.sum_by_pair(edges.exclusive_weight[pair_units])
        self.exclusive_fraction = np.clip(
            exclusive_weight / np.maximum(self.sum_by_pair(self.weight), 1e-300), -1, 1
        )

    def sum_by_pair(self, values: Floats) -> Floats:
        """Sum `values`, which are by pair row, over each distinct pair, counting each edge once."""
        return np.bincount(self._pair_index, values) / 2

    def count_pairs(self, codes: Ints, class_count: int) -> Floats:
        """Count the distinct labelled pairs, traced or not, by class and class. `codes` are by node."""
        first, second = np.eye(class_count)[codes[self._distinct_pairs]]
        counts: Floats = first.T @ second + second.T @ first
        return counts - np.diag(counts.diagonal()) / 2

    def count_effective_pairs(self, codes: Ints, class_count: int) -> Floats:
        """Count labelled pairs by class and class, in units of a typical weight. `codes` are by label."""
        weight = self.weight / self.joint_probability
        typical_weight = float(weight @ weight) / max(float(weight.sum()), 1e-300)
        cell = codes[self.first_label] * class_count + codes[self.second_label]
        sums = np.bincount(cell, weight, class_count**2).reshape(class_count, -1) / max(
            typical_weight, 1e-300
        )
        counts: Floats = sums - np.diag(sums.diagonal()) / 2
        return counts
