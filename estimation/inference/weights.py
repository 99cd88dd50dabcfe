"""Sampling weights, in the two forms from which a variance is estimated: linearized and replicated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from .linearization import LinearizedEstimate

SHARED = -1
"""The `replicate` of a unit whose weight depends on no single replicate group."""


@dataclass(frozen=True, kw_only=True, eq=False)
class UnitWeights:
    """Weighted nodes or edges. A unit may repeat, and the weights may have any scale.

    Attributes:
        units: Node indices, of shape (1, n) for nodes and (2, n) for the endpoints of edges.
        weight: Shape (n,).
        replicate: Shape (n,). The only replicate group that observed the unit, or SHARED.
        exclusive_weight: Shape (n,). The part of `weight` that rests on that group alone. Label noise
            in this part is already in the design's errors, and is not counted a second time.
        compute_errors: Maps values by unit to the errors of their weighted total, one for each of the
            design's `error_factors`. It must be linear.
        compute_sparse_errors: Optional. The same map for values that are 0 but at a few units, as a function
            of those units' indices and values.
    """

    units: Ints
    weight: Floats
    replicate: Ints
    exclusive_weight: Floats
    compute_errors: Callable[[Floats], Floats]
    compute_sparse_errors: Callable[[Ints, Floats], Floats] | None = None

    @cached_property
    def exclusive_nodes(self) -> Ints:
        """The first endpoint of each unit that only one replicate group observed."""
        return np.compress(self.replicate != SHARED, self.units[0])

    def compute_errors_at(self, indices: Ints, values: Floats) -> Floats:
        """Return `compute_errors` of the sums of `values` by unit index, with 0 at every other unit."""
        if self.compute_sparse_errors:
            return self.compute_sparse_errors(indices, values)
        return self.compute_errors(np.bincount(indices, values, len(self.weight)).astype(float, copy=False))

    def estimate_total(self, values: Floats | None = None) -> LinearizedEstimate:
        """Return the weighted total of `values`, shape (n,), or by default of the weights."""
        values = np.ones(len(self.weight)) if values is None else values
        return LinearizedEstimate.from_errors(self.weight @ values, self.compute_errors(values))

    def multiply(self, factor: Floats) -> UnitWeights:
        """Return the weights times `factor`, shape (n,)."""
        return replace(
            self,
            weight=self.weight * factor,
            exclusive_weight=self.exclusive_weight * factor,
            compute_errors=lambda values: self.compute_errors(values * factor),
            compute_sparse_errors=lambda indices, values: self.compute_errors_at(
                indices, values * factor[indices]
            ),
        )

    def sum_by_node(self, node_count: int) -> Floats:
        """Return each node's weight. An edge gives half of its weight to each endpoint."""
        weight: Floats = np.bincount(self.units[0], self.weight, node_count).astype(float, copy=False)
        if len(self.units) == 2:
            weight = (weight + np.bincount(self.units[1], self.weight, node_count)) / 2
        return weight


@dataclass(frozen=True, kw_only=True, eq=False)
class ReplicateWeights:
    """Weights under which any estimator is repeated to obtain its variance.

    Attributes:
        weights: Shape (1 + replicate_count, n). Row 0 holds the full sample's weights.
        scale: Converts a replicate's deviation from the full-sample estimate to an error term.
        error_factors: The design's. Error terms beyond the replicates are zero.
    """

    weights: Floats
    scale: Floats | float
    error_factors: Floats

    def linearize(self, estimates: Floats) -> LinearizedEstimate:
        """Convert `estimates`, of shape (1 + replicate_count, ...), to the design's error terms."""
        deviations = np.moveaxis(estimates[0] - estimates[1:], 0, -1)
        errors = np.zeros((*deviations.shape[:-1], len(self.error_factors)))
        errors[..., : deviations.shape[-1]] = deviations * self.scale
        return LinearizedEstimate.from_errors(estimates[0], errors)

    def compute_variance(self, estimates: Floats) -> Floats:
        """Return the unadjusted replicate variance of `estimates`, which are as for `linearize`."""
        factors = self.error_factors[: len(estimates) - 1] * np.square(self.scale)
        terms = (
            factor * (estimates[0] - row) ** 2 for factor, row in zip(factors, estimates[1:], strict=True)
        )
        return sum(terms, np.zeros(estimates.shape[1:]))
