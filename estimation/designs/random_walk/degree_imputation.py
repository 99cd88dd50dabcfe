"""Weights for the total of a variable, such as degree, that is known for sampled nodes only.

The more lists contain a node, the higher its degree. Each listed node's value is imputed from that
count, and each batch's own steps correct the imputation that the other batches would make.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array

from ...arrays import Floats, Ints
from ...inference.weights import SHARED, UnitWeights
from .weights import BATCH_COUNT, WalkWeights, find_single_batch, pack_errors

STRATUM_COUNT = 10
SHRINKAGE_FACTOR, LABEL_SHRINKAGE_FACTOR = 0.75, 0.5
"""Any multiple of the imputed values is unbiased. A large one spreads weight further than labels cover."""


class DegreeImputer:
    """Imputes from the lists of one walk.

    Args:
        weights: Pooled node weights. The sampled nodes come first, in the order of the rows of `hits`.
        edges: Shape (2, n), each list's owner and entry.
        visit_bits: By node, a bit for each batch that visited it.
        hits: Shape (sampled_count, BATCH_COUNT + 1), the step weight that each batch put on a node.
    """

    def __init__(self, weights: WalkWeights, edges: Ints, visit_bits: Ints, hits: Floats) -> None:
        self._weights, units, side, sampled_count = weights, weights.units[0], BATCH_COUNT + 1, len(hits)
        unit_index = np.zeros(len(visit_bits), dtype=np.int32)
        unit_index[units] = np.arange(len(units))
        self._replicate = find_single_batch(visit_bits[units])
        list_batch, entry = self._replicate[unit_index[edges[0]]], unit_index[edges[1]]
        is_exclusive = list_batch != SHARED
        cells = entry[is_exclusive], list_batch[is_exclusive]
        exclusive_counts = coo_array((np.ones(len(cells[0]), np.int32), cells), (len(units), side)).tocsr()
        exclusive_count = exclusive_counts[:sampled_count].toarray()
        count = np.bincount(entry, minlength=len(units))
        self._max_count, self._sampled_count = int(count.max()), sampled_count

        # By listed node and batch: the number of lists that contain it, and that only this batch read.
        self._listed_count, self._listed_cells = count[sampled_count:], exclusive_counts[sampled_count:]
        self._count_by_cell = self._listed_count.repeat(np.diff(self._listed_cells.indptr))

        # Batch c affects batch b's value for a sampled node only if no third batch visited that node.
        bits, visits = np.int16(1) << np.arange(side, dtype=np.int16), visit_bits[units[:sampled_count]]
        rare = np.flatnonzero(np.bitwise_count(visits) <= 2)
        is_lost = visits[rare, None, None] & ~(bits | bits[:, None]) == 0
        row, own, other = np.nonzero(is_lost & ~np.eye(side, dtype=bool))
        self._rare, self._cell = rare[row], own * side + other
        without_one = count[self._rare] - exclusive_count[self._rare, own]
        # Indices into the imputed values followed by the observed ones.
        self._source_without_one = np.where(
            is_lost[row, own, own], without_one, self._max_count + 1 + self._rare
        )
        self._source_without_two = without_one - exclusive_count[self._rare, other]
        self._excess_hits = hits[self._rare, own] / hits.sum() - weights.pooled_weight[own]

        self._single = np.flatnonzero(self._replicate != SHARED)
        batch = self._replicate[self._single]
        self._single_count = count[self._single] - exclusive_count[self._single, batch]
        self._single_hits = hits[self._single, batch] / hits.sum()
        self._batch_weight = hits.sum(axis=0) / hits.sum()

    def weight_values(self, values: Floats, *, for_labels: bool) -> UnitWeights:
        """Implement `SamplingDesign.weight_values` where listed nodes have no value."""
        units, pooled, single = self._weights.units, self._weights.pooled_weight, self._single
        observed, batch = values[units[0, : self._sampled_count]], self._replicate[single]
        shrinkage = LABEL_SHRINKAGE_FACTOR if for_labels else SHRINKAGE_FACTOR
        imputed = shrinkage * self._fit_imputation(observed[single])
        all_values = np.append(observed, imputed[self._listed_count])
        reductions = self._compute_reductions(imputed)
        compute_interaction = self._build_interaction(observed, imputed)
        exclusive = np.zeros(units.shape[1])
        exclusive[single] = (self._single_hits - pooled[batch]) * (
            observed[single] - imputed[self._single_count]
        )
        weight = pooled.sum() * all_values + exclusive
        weight[len(observed) :] -= reductions @ pooled

        def compute_errors(values: Floats) -> Floats:
            total, reduction = weight @ values, reductions.T @ values[len(observed) :]
            known = pooled * (all_values @ values - reduction)
            corrections = np.bincount(batch, exclusive[single] * values[single], BATCH_COUNT + 1)
            interaction = compute_interaction(values, reduction) - total * self._size_interaction
            return pack_errors(known + corrections - self._batch_weight * total, interaction)

        return UnitWeights(
            units=units,
            weight=weight,
            replicate=self._replicate,
            exclusive_weight=exclusive,
            compute_errors=compute_errors,
        )

    @cached_property
    def _size_interaction(self) -> Floats:
        """The interaction for the number of nodes, by which every total is normalized."""
        imputed = np.arange(self._max_count + 1.0).clip(0, 1)
        ones = np.ones(self._sampled_count)
        reduction: Floats = self._compute_reductions(imputed).sum(axis=0)
        return self._build_interaction(ones, imputed)(ones, reduction)

    def _compute_reductions(self, imputed: Floats) -> csr_array[np.float64]:
        """Return by listed node and batch how far its imputed value falls without that batch's lists."""
        cells = self._listed_cells
        reductions = imputed[self._count_by_cell] - imputed[self._count_by_cell - cells.data]
        return csr_array((reductions, cells.indices, cells.indptr), cells.shape)

    def _build_interaction(self, observed: Floats, imputed: Floats) -> Callable[[Floats, Floats], Floats]:
        """Return a function that gives each batch's effect on each other batch's error.

        It takes the values by unit, and by batch their total times `_compute_reductions`.
        """
        sources = np.append(imputed, observed)
        sampled = (sources[self._source_without_one] - sources[self._source_without_two]) * self._excess_hits

        def compute_interaction(values: Floats, reduction: Floats) -> Floats:
            from_listed = np.outer(self._weights.pooled_weight, reduction)
            from_sampled = np.bincount(self._cell, values[self._rare] * sampled, from_listed.size)
            interaction: Floats = from_sampled.reshape(from_listed.shape) - from_listed
            return interaction

        return compute_interaction

    def _fit_imputation(self, observed: Floats) -> Floats:
        """Return by list count the interpolated stratum mean of `observed`. A count of 0 gets 0."""
        usable = (self._single_count > 0) & (self._single_hits > 0)
        if not usable.any():
            return np.zeros(self._max_count + 1)
        count, hits = self._single_count[usable], self._single_hits[usable]
        bounds = np.unique(np.quantile(count, np.arange(STRATUM_COUNT) / STRATUM_COUNT, method="lower"))
        stratum = np.searchsorted(bounds, count, side="right") - 1
        centres, means = (
            np.bincount(stratum, hits * each) / np.bincount(stratum, hits)
            for each in (count, observed[usable])
        )
        imputed: Floats = np.append(0, np.interp(np.arange(1, self._max_count + 1), centres, means))
        return imputed
