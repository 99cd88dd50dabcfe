"""The likelihood of the AR and ND models, from the sample covariance or from the precision matrix.

Both forms whiten the data, which reduces each evaluation to ordinary least squares.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, eigvalsh
from scipy.linalg.blas import dsyr2, dsyrk
from scipy.linalg.lapack import dpotrf, dtpttr, dtrtrs
from scipy.sparse import csr_array

from ...arrays import Floats, Ints
from ..ties import TieMatrix
from .series import InverseExpansion, PowerSeries

MAX_DENSE_SIZE = 2000
"""Order of the largest dense matrix that a likelihood factorizes."""
_MAX_COVARIANCE_SIZE = 8000
_MAX_EIGENVALUE_SIZE = 1500
_MAX_EXACT_OPERATIONS = (2e7, 2e8)
"""Limits on ties times responses for the exact series, at sampling rates up to and above 2%."""
_PROBE_COUNT = 16
_MIN_INFLUENCE = 2e-3


class Likelihood(Protocol):
    bound: float
    """Largest supported absolute value of the strength."""
    used_indices: Ints
    """Indices into the sample of the responses that enter the likelihood."""

    def build_whitener(self, response: Floats, is_lag_model: bool) -> Callable[[float], tuple[Floats, float]]:
        """Return a function from a strength to the whitened [design, response] and log det V_ss."""


def select_likelihood(ties: TieMatrix, design: Floats, sample: Ints, directed: bool) -> Likelihood:
    """Return the cheaper likelihood for the population and sample sizes."""
    size, count = len(design), len(sample)
    if ties.blocks is None and size - count <= min(count, MAX_DENSE_SIZE):
        return PrecisionLikelihood(ties, design, sample, directed)
    operation_count = max(ties.explicit.nnz, 8 * size) * min(count, MAX_DENSE_SIZE)
    exact = operation_count <= _MAX_EXACT_OPERATIONS[count > size / 50]
    # The power series stores four times as many matrices as the Chebyshev series.
    max_count = MAX_DENSE_SIZE // 2 if exact and directed else MAX_DENSE_SIZE
    used_indices = np.arange(count)
    if count > max_count:
        used_indices = np.sort(np.random.default_rng(0).choice(count, max_count, replace=False))
    expansion = InverseExpansion(chebyshev=not directed, tolerance=1e-13 if operation_count < 1e6 else 1e-7)
    return CovarianceLikelihood(ties.averaging, design, sample, used_indices, expansion, exact)


class CovarianceLikelihood:
    """Factorizes V_ss. After its series is cached, an evaluation is independent of the population size."""

    bound = 0.95

    def __init__(
        self,
        averaging: TieMatrix,
        design: Floats,
        sample: Ints,
        used_indices: Ints,
        series: InverseExpansion,
        exact: bool,
    ) -> None:
        self.used_indices = used_indices
        self.expansion, self._averaging, self._sample = series, averaging, sample
        self._design = design[sample]
        self._cached_response: Floats = np.zeros(0)
        self._whitened_by_strength: dict[float, tuple[Floats, float]] = {}
        self._filtered_design = PowerSeries(
            term[sample] for term in series.iterate_terms(averaging, iter([design]))
        )
        compute_covariance = (
            _build_exact_covariance(averaging, sample[used_indices], series)
            if exact
            else _build_local_covariance(averaging.explicit, sample[used_indices], self.bound)
        )
        # The predictor needs the factor at the maximum, which is among the last few evaluated.
        self._factorize = lru_cache(4)(lambda strength: _compute_cholesky(compute_covariance(strength)))
        count = len(sample)
        self.covers_sample = len(used_indices) == count or count <= min(
            _MAX_COVARIANCE_SIZE, len(design) / 50
        )
        """Whether `factorize_covariance` is affordable."""

    def compute_mean_design(self, strength: float, is_lag_model: bool) -> Floats:
        """Return the sampled rows of the mean design H."""
        if not is_lag_model:
            return self._design
        filtered = self._filtered_design.sum_terms(self.expansion.compute_powers(strength))
        return self.expansion.compute_scale(strength) * filtered.reshape(self._design.shape)

    def factorize_covariance(self, strength: float) -> Floats:
        """Return the Cholesky factor of V_ss for all responses, in the lower triangle."""
        if len(self.used_indices) == len(self._sample):
            return self._factorize(strength)
        bound = max(abs(strength), 0.1)
        return _compute_cholesky(
            _build_local_covariance(self._averaging.explicit, self._sample, bound)(strength)
        )

    def build_whitener(self, response: Floats, is_lag_model: bool) -> Callable[[float], tuple[Floats, float]]:
        if not np.array_equal(response, self._cached_response):
            self._cached_response, self._whitened_by_strength = response.copy(), {}
        cache, term_count = self._whitened_by_strength, self._design.shape[1]

        def whiten_data(strength: float) -> tuple[Floats, float]:
            if not is_lag_model and strength in cache:
                return cache[strength]
            factor = np.asarray(self._factorize(strength), np.float64)
            # AR also whitens ND's data, because both search the same grid with the same factors.
            columns = [self._design, self.compute_mean_design(strength, is_lag_model), response]
            data = dtrtrs(factor, np.column_stack(columns)[self.used_indices].astype(float), lower=True)[0]
            log_determinant = 2 * float(np.log(factor.diagonal()).sum())
            cache[strength] = data[:, [*range(term_count), -1]], log_determinant
            return data[:, term_count:], log_determinant

        return whiten_data


def _compute_cholesky(matrix: Floats) -> Floats:
    """Overwrite the lower triangle of `matrix` with its Cholesky factor."""
    return np.asarray(dpotrf(np.asarray(matrix, np.float64), lower=True, overwrite_a=True, clean=False)[0])


def _build_exact_covariance(
    averaging: TieMatrix, units: Ints, expansion: InverseExpansion
) -> Callable[[float], Floats]:
    """Return a function for the lower triangle of V_ss, from the series of D^-1 D^-T."""
    count = len(units)
    columns = np.zeros((averaging.explicit.shape[0], count))
    columns[units, np.arange(count)] = 1
    upper = np.triu(np.ones((count, count), dtype=bool))
    terms = expansion.iterate_terms(averaging, expansion.iterate_terms(averaging.transposed, iter([columns])))
    series = PowerSeries(term[units][upper] for term in terms)

    def evaluate_covariance(strength: float) -> Floats:
        packed = series.sum_terms(expansion.compute_scale(strength) ** 2 * expansion.compute_powers(strength))
        return np.asarray(dtpttr(count, np.asarray(packed, np.float64), uplo="L")[0])

    return evaluate_covariance


def _build_local_covariance(
    averaging: csr_array[np.float64], units: Ints, bound: float
) -> Callable[[float], Floats]:
    """Return a function that approximates V_ss from rows of D^-1 truncated at `_MIN_INFLUENCE`."""
    count, degree = len(units), np.diff(averaging.indptr)
    # With wider indices than those of `averaging`, every product would copy the latter.
    coordinates = np.array([np.arange(count), units], dtype=averaging.indices.dtype)
    rows = [csr_array((np.ones(count), tuple(coordinates)), shape=(count, averaging.shape[1]))]
    while rows[-1].nnz:
        threshold = _MIN_INFLUENCE / bound ** len(rows)
        frontier = rows[-1].copy()
        if len(rows) > 1:
            frontier.data *= frontier.data >= threshold / 10 * degree[frontier.indices]
            frontier.eliminate_zeros()
        propagated = frontier @ averaging
        propagated.data *= propagated.data >= threshold
        propagated.eliminate_zeros()
        rows.append(propagated)

    # `terms` has one row per nonzero cell, in column order, and one column per power of W.
    stacked = sparse.vstack(rows, format="coo")
    step, respondent = np.divmod(stacked.row, count)
    cells, cell = np.unique(stacked.col.astype(np.int64) * count + respondent, return_inverse=True)
    terms = csr_array((stacked.data, (cell, step)), shape=(len(cells), len(rows)))
    column_counts = np.unique(cells // count, return_counts=True)[1]
    pattern, shape = (cells % count, np.append(0, column_counts.cumsum())), (len(column_counts), count)
    # Dense products are faster for hubs, which influence many responses.
    is_hub = column_counts > count / 20
    # The truncated mass is redistributed in proportion to degree.
    column_distribution = np.bincount(averaging.indices, minlength=averaging.shape[1]) / averaging.nnz
    kept_by_step, overlap_by_step = (
        np.array([row @ vector for row in rows])
        for vector in (np.ones_like(column_distribution), column_distribution)
    )
    has_ties = np.asarray(averaging[units].sum(axis=1)) > 0

    def evaluate_covariance(strength: float) -> Floats:
        powers = strength ** np.arange(len(rows))
        influence = csr_array((terms @ powers, *pattern), shape=shape)
        truncated_mass = np.where(has_ties, 1 / (1 - strength) - powers @ kept_by_step, 0)
        sparse_rows, dense_rows = influence[~is_hub], influence[is_hub].toarray()
        summed = (sparse_rows.T @ sparse_rows).toarray(order="F")
        overlap = powers @ overlap_by_step + truncated_mass * (column_distribution @ column_distribution) / 2
        summed = dsyr2(1.0, truncated_mass, overlap, lower=True, a=summed, overwrite_a=True)
        return (
            dsyrk(1.0, dense_rows.T, beta=1.0, c=summed, lower=True, overwrite_c=True)
            if len(dense_rows)
            else summed
        )

    return evaluate_covariance


class PrecisionLikelihood:
    """Factorizes the precision matrix of the missing responses, which is empty for a census."""

    bound = 0.995

    def __init__(self, ties: TieMatrix, design: Floats, sample: Ints, directed: bool) -> None:
        size = len(design)
        self.used_indices: Ints = np.arange(len(sample))
        self._sample, self._design, self._averaging = sample, design, ties.averaging
        self._missing = np.setdiff1d(np.arange(size), sample, assume_unique=True)
        self._missing_columns = ties.averaging.explicit[:, self._missing]
        missing_block = self._missing_columns[self._missing]
        self._linear, self._square = (
            missing_block + missing_block.T,
            self._missing_columns.T @ self._missing_columns,
        )
        self._log_determinant = _build_log_determinant(ties, directed)

    def build_whitener(self, response: Floats, is_lag_model: bool) -> Callable[[float], tuple[Floats, float]]:
        data = np.column_stack([self._design, np.zeros(len(self._design))])
        data[self._sample, -1] = response
        lagged_data = self._averaging @ data
        if is_lag_model:
            lagged_data[:, :-1] = 0
        if not len(self._missing):
            # QR preserves the least-squares solution and removes the population size from each evaluation.
            data, lagged_data = np.hsplit(np.linalg.qr(np.hstack([data, lagged_data]), mode="r"), 2)

        def whiten_data(strength: float) -> tuple[Floats, float]:
            whitened, log_determinant = data - strength * lagged_data, -2 * self._log_determinant(strength)
            if len(self._missing):
                precision = (strength**2 * self._square - strength * self._linear).toarray()
                factor = cho_factor(precision + np.eye(len(self._missing)), check_finite=False)
                conditional_mean = cho_solve(
                    factor, whitened[self._missing] - strength * (self._missing_columns.T @ whitened)
                )
                whitened += strength * (self._missing_columns @ conditional_mean)
                whitened[self._missing] -= conditional_mean
                log_determinant += 2 * float(np.log(factor[0].diagonal()).sum())
            return whitened, log_determinant

        return whiten_data


def _build_log_determinant(ties: TieMatrix, directed: bool) -> Callable[[float], float]:
    """Return a function for log det D, from eigenvalues or, in large networks, Hutchinson trace estimates."""
    matrix = ties.averaging.explicit
    size = matrix.shape[0]
    if directed:
        square_trace = float(matrix.multiply(matrix.T).sum())
    else:
        # The similar symmetric matrix gives trace estimates with lower variance.
        root = np.sqrt(ties.inverse_row_sums)
        matrix = ties.explicit.copy()
        matrix.data *= np.repeat(root, np.diff(matrix.indptr)) * root[matrix.indices]
        square_trace = float(matrix.data @ matrix.data)
    if size <= _MAX_EIGENVALUE_SIZE:
        values = np.linalg.eigvals(matrix.toarray()) if directed else eigvalsh(matrix.toarray())
        return lambda strength: float(np.log(np.abs(1 - strength * values)).sum())

    expansion = InverseExpansion(chebyshev=not directed, tolerance=1e-5)
    probes = np.random.default_rng(0).integers(2, size=(size, _PROBE_COUNT), dtype=np.int8) * 2.0 - 1
    trace_estimates = _estimate_traces(
        expansion.iterate_terms(TieMatrix(matrix), iter([probes])), probes, directed
    )
    traces = [next(trace_estimates) for _ in range(3)]
    first, second = (traces[1], traces[2]) if directed else (traces[1] / 2, (traces[2] + size) / 4)

    def iterate_coefficients() -> Iterator[Floats]:
        yield np.zeros(1)
        for order in itertools.count(1):
            if order == len(traces):
                traces.append(next(trace_estimates))
            previous = 0 if directed or order == 1 else traces[order - 2]
            yield np.array([(traces[order] - previous) / order])

    series, trace = PowerSeries(iterate_coefficients()), matrix.diagonal().sum()

    def compute_log_determinant(strength: float) -> float:
        approximation = (
            -size * np.log(expansion.compute_scale(strength))
            - series.sum_terms(expansion.compute_powers(strength))[0]
        )
        # The exact traces of W and W^2 replace the two noisiest estimates.
        return float(approximation + strength * (first - trace) + strength**2 / 2 * (second - square_trace))

    return compute_log_determinant


def _estimate_traces(terms: Iterator[Floats], probes: Floats, directed: bool) -> Iterator[float]:
    """Yield each polynomial's estimated trace. Products of Chebyshev terms double the order."""
    if directed:
        yield from (float(np.vdot(probes, term)) / _PROBE_COUNT for term in terms)
    square = cross = 0.0
    for term, next_term in itertools.pairwise(terms):
        previous_square, square = square, float(np.vdot(term, term)) / _PROBE_COUNT
        previous_cross, cross = cross, float(np.vdot(term, next_term)) / _PROBE_COUNT
        yield from (square - previous_square, cross - previous_cross)
