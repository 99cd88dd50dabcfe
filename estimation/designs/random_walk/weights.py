"""Pooled weights, which count exactly the part of the network that a walk observed more than once.

The steps are split into batches. A step onto a unit that another batch also observed is a uniform draw
from all the units that the other batches observed, so its weight is spread evenly over those. Only steps
onto new units keep their own weight. On a large network this tends to the plain re-weighted walk.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from ...arrays import Floats, Ints
from ...inference.weights import SHARED, UnitWeights

BATCH_COUNT = 10
BURN_IN = BATCH_COUNT
"""The batch index of the burn-in steps. They have no weight, but what they observed counts as known."""

_FIRST, _SECOND = np.triu_indices(BATCH_COUNT, 1)
ERROR_FACTORS = np.concatenate(
    [
        np.full(BATCH_COUNT, BATCH_COUNT / (BATCH_COUNT - 1)),
        np.full(len(_FIRST), 0.5),
        np.full(len(_FIRST), -0.5),
    ]
)
"""Batch means, then the covariance 2ab of each pair of batches as ((a + b)² - (a - b)²) / 2."""


@dataclass(frozen=True, kw_only=True, eq=False)
class WalkWeights(UnitWeights):
    """Weights that sum to 1.

    Attributes:
        pooled_weight: By batch, the weight that it gives to each unit that the other batches observed.
        decay: The variance falls as this power of the step count; above 1 while the unknown part shrinks.
    """

    pooled_weight: Floats
    decay: float = 1.0


def compute_plain_weights(units: Ints, batch: Ints, weight: Floats) -> WalkWeights:
    """Return one unit for each step, with the step's normalized `weight`."""
    weight = weight / weight.sum()

    def compute_errors(values: Floats) -> Floats:
        return pack_errors(np.bincount(batch, weight * (values - weight @ values), BATCH_COUNT).astype(float))

    return WalkWeights(
        units=units,
        weight=weight,
        replicate=batch,
        exclusive_weight=weight,
        compute_errors=compute_errors,
        pooled_weight=np.zeros(BATCH_COUNT + 1),
    )


def compute_pooled_weights(
    units: Ints, batch_bits: Ints, hits: Floats, row: Ints, mass: Floats
) -> WalkWeights:
    """Return pooled weights for `units`.

    Args:
        batch_bits: By unit, a bit for each batch that observed it.
        hits: Shape (rows, BATCH_COUNT + 1), the step weight that each batch put on a row.
        row: By unit, its row of `hits`.
        mass: By unit, 1/2 for an edge that is listed from both endpoints and otherwise 1.
    """
    side = BATCH_COUNT + 1
    batch_weight = np.bincount(row, minlength=len(hits)).astype(float) @ hits
    total_weight = batch_weight.sum()
    batch_weight /= total_weight
    replicate = find_single_batch(batch_bits)
    single = np.flatnonzero(replicate != SHARED)
    batch = replicate[single]
    single_hits = hits[row[single], batch] / total_weight
    other_mass = mass.sum() - np.bincount(batch, mass[single], side)
    pooled = np.maximum(batch_weight - np.bincount(batch, single_hits, side), 0) / np.maximum(other_mass, 0.5)
    exclusive = np.zeros(len(mass))
    exclusive[single] = single_hits - pooled[batch] * mass[single]
    weight = np.maximum(pooled.sum() * mass + exclusive, 0)

    # A unit observed by exactly two batches would be new to each without the other, so their errors covary.
    double = np.flatnonzero((np.bitwise_count(batch_bits) == 2) & (batch_bits < 1 << BURN_IN))
    bits = batch_bits[double]
    pair = np.column_stack([_find_lowest_bit(bits), _find_lowest_bit(bits & (bits - 1))]).astype(np.int32)
    double_hits = hits[row[double, None], pair] / total_weight
    # Each of these units has two terms. Rows: a square table of batch pairs, then each batch's exclusive
    # weight, then its exclusive mass.
    columns = np.concatenate([double, single], dtype=np.int32)
    rows = np.vstack(
        [pair * side + pair[:, ::-1], batch[:, None] + side * np.array([side, side + 1], np.int32)]
    )
    terms = np.vstack(
        [double_hits - pooled[pair] * mass[double, None], np.column_stack([exclusive[single], mass[single]])]
    )
    shape = (side * (side + 2), len(mass))
    coefficients = coo_array((terms.ravel(), (rows.ravel(), columns.repeat(2))), shape=shape)
    row_sums, total_mass = coefficients @ np.ones(len(mass)), mass.sum()
    term_index = np.full(len(mass), -1, dtype=np.int32)
    term_index[columns] = np.arange(len(columns))

    def centre_errors(sums: Floats, mean: Floats | float, mass_sum: Floats | float) -> Floats:
        sums = (sums - mean * row_sums).reshape(-1, side)
        batch_errors = sums[-2] + pooled * (mass_sum - mean * total_mass)
        return pack_errors(batch_errors, sums[:side] - np.outer(pooled, sums[-1]))

    def compute_sparse_errors(indices: Ints, values: Floats) -> Floats:
        has_terms = term_index[indices] >= 0
        selected = term_index[indices[has_terms]]
        sums = np.bincount(
            rows[selected].ravel(), (terms[selected] * values[has_terms, None]).ravel(), shape[0]
        )
        return centre_errors(sums, weight[indices] @ values, mass[indices] @ values)

    return WalkWeights(
        units=units,
        weight=weight,
        replicate=replicate,
        exclusive_weight=exclusive,
        compute_errors=lambda values: centre_errors(coefficients @ values, weight @ values, mass @ values),
        compute_sparse_errors=compute_sparse_errors,
        pooled_weight=pooled,
        decay=1 + min(float(double_hits.sum() / max(single_hits.sum(), 1e-9)), 1),
    )


def pack_errors(batch_errors: Floats, interaction: Floats | None = None) -> Floats:
    """Return errors in the order of ERROR_FACTORS. `interaction[b, c]` is batch c's effect on b's error."""
    interaction = np.zeros((BATCH_COUNT, BATCH_COUNT)) if interaction is None else interaction
    upper, lower = interaction[_FIRST, _SECOND], interaction[_SECOND, _FIRST]
    return np.concatenate([batch_errors[:BATCH_COUNT], upper + lower, upper - lower])


def find_single_batch(batch_bits: Ints) -> Ints:
    """Return the batch whose bit is the only one set, or SHARED."""
    return np.where(np.bitwise_count(batch_bits) == 1, _find_lowest_bit(batch_bits), np.int8(SHARED))


def _find_lowest_bit(bits: Ints) -> Ints:
    index: Ints = np.bitwise_count((bits & -bits) - 1).astype(np.int8)
    return index
