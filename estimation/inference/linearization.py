"""Estimates that propagate their error terms through arithmetic (the delta method)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..arrays import Floats


@dataclass(frozen=True, eq=False)
class LinearizedEstimate:
    """An array of estimates with first-order error terms.

    `terms` has shape (..., 1 + error_count): the value, then the contribution of each source of
    randomness, such as a batch of steps or a label. A variance is a weighted sum of squared errors.
    """

    terms: Floats

    @classmethod
    def from_errors(cls, value: Any, errors: Floats) -> Self:
        return cls(np.concatenate([np.asarray(value)[..., None], errors], axis=-1))

    @classmethod
    def stack(cls, parts: Sequence[LinearizedEstimate]) -> Self:
        return cls(np.stack([part.terms for part in parts]))

    @property
    def value(self) -> Floats:
        return self.terms[..., 0]

    @property
    def errors(self) -> Floats:
        return self.terms[..., 1:]

    def __getitem__(self, index: Any) -> LinearizedEstimate:
        return LinearizedEstimate(self.terms[index])

    def sum(self) -> LinearizedEstimate:
        return LinearizedEstimate(self.terms.reshape(-1, self.terms.shape[-1]).sum(axis=0))

    def __add__(self, other: LinearizedEstimate) -> LinearizedEstimate:
        return LinearizedEstimate(self.terms + other.terms)

    def __sub__(self, other: LinearizedEstimate) -> LinearizedEstimate:
        return LinearizedEstimate(self.terms - other.terms)

    def __rsub__(self, constant: float) -> LinearizedEstimate:
        return self.from_errors(constant - self.value, -self.errors)

    def __mul__(self, constant: float) -> LinearizedEstimate:
        return LinearizedEstimate(self.terms * constant)

    def __truediv__(self, other: LinearizedEstimate) -> LinearizedEstimate:
        """Return the ratio, or NaN where the divisor, which is always a total, is not positive."""
        divisor = np.where(other.value > 1e-12, other.value, np.nan)
        ratio = self.value / divisor
        return self.from_errors(ratio, (self.errors - ratio[..., None] * other.errors) / divisor[..., None])
