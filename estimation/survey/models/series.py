"""Series expansion of the inverse of D = I - strength * W, with terms independent of `strength`.

Undirected networks have real eigenvalues, and use Chebyshev polynomials of the second kind in W. Directed
networks use powers of W, which converge more slowly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ...arrays import Floats
from ..ties import BAND_SIZE, TieMatrix
lazy from .recurrence import advance_recurrence

# The term count changes only at these strengths, so the likelihood is smooth between them.
_STRENGTH_BREAKPOINTS = (0.65, 0.85, 0.96, 0.997)
_MAX_BANDED_WIDTH = 8
"""With more columns, a row fills a cache line, and one pass over the ties for all columns is faster."""
_MAX_ITERATIONS = 1000
_MIN_FLOAT32_TOLERANCE = 1e-4
"""At this tolerance or above, the rounding error of the faster float32 is negligible."""


@lru_cache
def _count_terms(ratio: float, tolerance: float) -> int:
    count = 4
    while ratio**count * (1 - ratio) * (count + 1) > tolerance:
        count += 1
    return count


@dataclass(frozen=True)
class InverseExpansion:
    """D^-1 = scale * sum(ratio^m * P_m(W)), where ratio and scale depend on the strength alone."""

    chebyshev: bool
    tolerance: float

    def compute_ratio(self, strength: float) -> float:
        return strength / (1 + (1 - strength**2) ** 0.5) if self.chebyshev else strength

    def compute_scale(self, strength: float) -> float:
        return 1 + self.compute_ratio(strength) ** 2 if self.chebyshev else 1.0

    def compute_powers(self, strength: float) -> Floats:
        """Return the powers of the ratio, truncated at `tolerance`."""
        limit = next(limit for limit in _STRENGTH_BREAKPOINTS if abs(strength) <= limit)
        return self.compute_ratio(strength) ** np.arange(
            _count_terms(self.compute_ratio(limit), self.tolerance)
        )

    def iterate_terms(self, matrix: TieMatrix, inputs: Iterator[Floats]) -> Iterator[Floats]:
        """Yield the terms of D^-1 B from the terms of B. Each buffer is reused two iterations later."""
        factor, out_factor = (2.0, -1.0) if self.chebyshev else (1.0, 0.0)
        explicit, blocks = matrix.explicit, matrix.blocks
        first = next(inputs)
        is_banded = len(first) > BAND_SIZE and first.shape[1] <= _MAX_BANDED_WIDTH and blocks is None
        current = np.array(first, dtype=float, order="F" if is_banded else "C")
        previous = np.zeros_like(current)
        while True:
            yield current
            if is_banded:
                previous *= out_factor
                for column, result in zip(current.T, previous.T, strict=True):
                    result += factor * matrix.multiply_vector(column)
            else:
                advance_recurrence(
                    explicit.indptr, explicit.indices, explicit.data, factor, out_factor, current, previous
                )
            if blocks is not None:
                # The block part is a CSR product with one entry per row: the sum of the row's group.
                rows = np.arange(len(current) + 1)
                advance_recurrence(
                    rows, blocks.group, blocks.left, factor, 1.0, blocks.multiply_by_group(current), previous
                )
            if (input_term := next(inputs, None)) is not None:
                previous += input_term
            current, previous = previous, current

    def apply_inverse(self, matrix: TieMatrix, strength: float, columns: Floats) -> Floats:
        """Return D^-1 @ columns."""
        ratio, total = self.compute_ratio(strength), np.zeros(columns.shape)
        orders = range(_count_terms(abs(ratio), self.tolerance))
        for order, term in zip(orders, self.iterate_terms(matrix, iter([columns])), strict=False):
            total += ratio**order * term
        return self.compute_scale(strength) * total


def solve_undirected(
    ties: TieMatrix, strength: float, columns: Floats, tolerance: float, *, transposed: bool = False
) -> Floats:
    """Return D^-1 @ columns, or D^-T @ columns, for symmetric explicit `ties`, by conjugate gradients.

    Scaling by the roots of the degrees makes D symmetric. Unlike the series, this adapts to the
    spectrum, so a well-mixed network needs few products.
    """
    dtype = np.float32 if tolerance >= _MIN_FLOAT32_TOLERANCE else np.float64
    # The roots and right-hand sides are normalized to stay within the range of float32.
    roots = np.sqrt(np.where(ties.isolated, 1, ties.row_sums / ties.row_sums.mean()))
    scale = 1 / roots if transposed else roots
    inverse_roots, factors = np.asarray(1 / roots, dtype), np.asarray(-strength * roots, dtype)

    def multiply_symmetric(vector: Floats) -> Floats:
        product = ties.averaging.multiply_vector(vector * inverse_roots)
        product *= factors
        product += vector
        return product

    operator = LinearOperator(shape=ties.explicit.shape, dtype=dtype, matvec=multiply_symmetric)
    # The constant is an eigenvector of W. Solving for it directly keeps sums exact at any tolerance.
    eigenvector = np.sqrt(ties.row_sums / ties.row_sums.sum())
    solutions = np.empty(columns.shape, order="F")
    for column, solution in zip(columns.T, solutions.T, strict=True):
        scaled = column * scale
        constant, norm = eigenvector * (eigenvector @ scaled), np.linalg.norm(scaled) or 1.0
        normalized = np.asarray((scaled - constant) / norm, dtype)
        remainder, _ = cg(operator, normalized, rtol=0, atol=tolerance, maxiter=_MAX_ITERATIONS)
        solution[:] = (np.float64(norm) * remainder + constant / (1 - strength)) / scale
    return solutions


class PowerSeries:
    """A power series whose array coefficients are computed on demand and cached."""

    def __init__(self, terms: Iterator[Floats]) -> None:
        self._terms = terms
        self._chunks: list[Floats] = []

    def sum_terms(self, powers: Floats) -> Floats:
        missing_count = len(powers) - sum(map(len, self._chunks))
        if missing_count > 0:
            first = next(self._terms).ravel()
            chunk = np.empty((missing_count, first.size))
            chunk[0] = first
            for row in chunk[1:]:
                row[:] = next(self._terms).ravel()
            self._chunks.append(chunk)
        total, start = np.zeros(self._chunks[0].shape[1]), 0
        for stored in self._chunks:
            part = powers[start : start + len(stored)]
            total += part @ stored[: len(part)]
            start += len(stored)
        return total
