"""Observed ties, imputed ties, and the matrix that combines them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array, csr_array

from ..arrays import Bools, Floats, Ints
from .options import Extent

BAND_SIZE = 1 << 15
"""The number of columns whose vector entries, 256 KiB, stay in a processor's L2 cache."""


@dataclass(frozen=True, kw_only=True, eq=False)
class KnownTies:
    """The observed part of a network."""

    ties: csr_array[np.float64]
    """Weighted adjacency matrix with a zero diagonal. Symmetric unless `directed`."""
    sampled: Bools
    extent: Extent = "full"
    """`ss`: dyads within the sample are observed. `ss+sr`: the complete rows of the sample are."""
    directed: bool = False
    degrees: Floats | None = None
    """True row sum of every unit, if an external source provides it."""

    def restrict_to(self, extent: Extent) -> KnownTies:
        """Return the ties that a survey with this `extent` observes."""
        if extent == "full":
            return replace(self, extent=extent)
        entries = self.ties.tocoo()
        source, target = self.sampled[entries.row], self.sampled[entries.col]
        kept = source & target if extent == "ss" else source if self.directed else source | target
        ties = csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), shape=entries.shape)
        return replace(self, ties=ties, extent=extent)

    @property
    def unknown_blocks(self) -> Bools:
        """Shape (2, 2): whether a dyad is unobserved, by (source is sampled, target is sampled)."""
        if self.extent == "full":
            return np.zeros((2, 2), dtype=bool)
        ss = self.extent == "ss"
        return np.array([[True, ss or self.directed], [ss, False]])


@dataclass(frozen=True, kw_only=True, eq=False)
class BlockMatrix:
    """The implicit matrix `left[i] * rates[group[i], group[j]] * right[j]`."""

    group: Ints
    rates: Floats
    left: Floats
    right: Floats

    @cached_property
    def _membership(self) -> csr_array[np.float64]:
        size = len(self.group)
        weights = np.asarray(self.right, dtype=np.float64)
        return csr_array((weights, (self.group, np.arange(size))), shape=(len(self.rates), size))

    def multiply_by_group(self, columns: Floats) -> Floats:
        """Return the product with `columns`, one row per group, before scaling by `left`."""
        return np.asarray(self.rates @ (self._membership @ columns))


@dataclass(frozen=True, eq=False)
class TieMatrix:
    """The sum of an explicit sparse matrix and an optional implicit block matrix."""

    explicit: csr_array[np.float64]
    blocks: BlockMatrix | None = None

    def __matmul__(self, columns: Floats) -> Floats:
        if columns.ndim == 1:
            return (self @ columns[:, None])[:, 0]
        product: Floats = self.explicit @ columns
        if self.blocks is not None:
            product += self.blocks.left[:, None] * self.blocks.multiply_by_group(columns).take(
                self.blocks.group, 0
            )
        return product

    def multiply_vector(self, vector: Floats) -> Floats:
        """Return `explicit @ vector` in the dtype of `vector`.

        For a large matrix, repeated calls are several times as fast as `@`.
        """
        # An intercept stays constant under repeated averaging, except for isolates.
        value = vector[self.explicit.indices[0]]
        subsets = self.explicit.indices[:100], self._is_target
        if all(np.ptp(vector[each]) <= 1e-12 * abs(value) for each in subsets):
            return np.asarray(value * self._explicit_row_sums, vector.dtype)
        return np.asarray((self._banded_float32 if vector.dtype == np.float32 else self._banded) @ vector)

    @cached_property
    def _is_target(self) -> Bools:
        is_target = np.zeros(self.explicit.shape[1], dtype=bool)
        is_target[self.explicit.indices] = True
        return is_target

    @cached_property
    def _explicit_row_sums(self) -> Floats:
        return np.asarray(self.explicit.sum(axis=1))

    @cached_property
    def _banded(self) -> coo_array[np.float64]:
        """The entries, ordered by bands of `BAND_SIZE` columns, which avoids a cache miss per entry."""
        matrix = self.explicit
        pattern = matrix.indices // BAND_SIZE, matrix.indptr
        # With the band as the column, conversion to CSC is a stable counting sort.
        weights, columns = (csr_array((each, *pattern)).tocsc() for each in (matrix.data, matrix.indices))
        return coo_array((weights.data, (weights.indices, columns.data)), matrix.shape)

    @cached_property
    def _banded_float32(self) -> coo_array[np.float32]:
        return coo_array((self._banded.data.astype(np.float32), self._banded.coords), self.explicit.shape)

    @cached_property
    def transposed(self) -> TieMatrix:
        blocks = self.blocks
        if blocks is not None:
            blocks = replace(blocks, rates=blocks.rates.T, left=blocks.right, right=blocks.left)
        return TieMatrix(self.explicit.T.tocsr(), blocks)

    @cached_property
    def row_sums(self) -> Floats:
        return self._explicit_row_sums if self.blocks is None else self @ np.ones(self.explicit.shape[0])

    @cached_property
    def inverse_row_sums(self) -> Floats:
        """Reciprocal row sums, with zero for isolates."""
        sums = self.row_sums
        return np.asarray(np.divide(1.0, sums, out=np.zeros_like(sums), where=sums > 1e-12 * sums.max()))

    @property
    def isolated(self) -> Bools:
        return np.asarray(self.inverse_row_sums == 0)

    @cached_property
    def averaging(self) -> TieMatrix:
        """The row-normalized matrix W."""
        scale, explicit = self.inverse_row_sums, self.explicit
        weights = explicit.data * np.repeat(scale, np.diff(explicit.indptr))
        blocks = self.blocks and replace(self.blocks, left=self.blocks.left * scale)
        return TieMatrix(
            csr_array((weights, explicit.indices, explicit.indptr), shape=explicit.shape), blocks
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class EdgeImputation:
    """Expected tie weights of the unobserved dyads; zero for observed dyads.

    Dyad (i, j) has expectation `activity[i] * rates[group[i], group[j]] * activity[j] + extra[i, j]`. Either
    term may be absent.
    """

    group: Ints | None = None
    rates: Floats | None = None
    activity: Floats | None = None
    """Defaults to ones."""
    extra: csr_array[np.float64] | None = None
    draws: tuple[csr_array[np.float64], ...] = ()
    """Simulated sets of unobserved ties. If empty, dyads are treated as independent."""
    degree_variance: Floats | None = None
    """Variance of each unit's number of unobserved ties, if it differs from the Poisson variance."""
    perturbations: tuple[EdgeImputation, ...] = ()
    """The imputation with each decorrelated parameter shifted by one standard error."""

    @classmethod
    def from_draws(cls, draws: tuple[csr_array[np.float64], ...]) -> EdgeImputation:
        """Return the multiple imputation whose mean and variance are those of `draws`."""
        total: Any = sum(draws[1:], draws[0])
        return cls(extra=total / len(draws), draws=draws)

    def add_to(self, ties: csr_array[np.float64]) -> TieMatrix:
        explicit = ties if self.extra is None else ties + self.extra
        if self.group is None or self.rates is None:
            return TieMatrix(explicit)
        activity = np.ones(len(self.group)) if self.activity is None else self.activity
        self_ties = sparse.diags_array(activity**2 * self.rates.diagonal()[self.group], format="csr")
        blocks = BlockMatrix(group=self.group, rates=self.rates, left=activity, right=activity)
        return TieMatrix(explicit - self_ties, blocks)
