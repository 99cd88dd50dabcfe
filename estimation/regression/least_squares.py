"""Least squares by QR factorization, and rank checks on a design matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtri

from ..arrays import Bools, Floats, Ints
from ..errors import InputError, NotEnoughDataError

MIN_RESIDUAL_DEGREES_OF_FREEDOM = 5


class LeastSquares(NamedTuple):
    coefficients: Floats
    unscaled_covariance: Floats
    """Covariance of the coefficients for a residual variance of 1."""
    residual_sum_of_squares: float

    def compute_log_likelihood(self, row_count: int, log_determinant: float = 0.0) -> float:
        """Return the Gaussian log-likelihood, profiled over the residual variance."""
        variance = self.residual_sum_of_squares / row_count
        return -0.5 * float(row_count * (np.log(2 * np.pi * variance) + 1) + log_determinant)


def fit_least_squares(whitened: Floats) -> LeastSquares:
    """Regress the last column of `whitened` on the others, which must be linearly independent."""
    term_count = whitened.shape[1] - 1
    triangle = dgeqrf(np.asarray(whitened, dtype=np.float64))[0][: term_count + 1]
    inverse = np.triu(dtrtri(triangle[:term_count, :term_count])[0])
    # The floor keeps the log-likelihood of an exact fit finite.
    sum_of_squares = max(float(triangle[term_count, term_count]) ** 2, 1e-300)
    return LeastSquares(inverse @ triangle[:term_count, term_count], inverse @ inverse.T, sum_of_squares)


def find_independent_columns(columns: Floats) -> list[int]:
    """Return the indices of the columns that are not linear combinations of earlier columns."""
    kept: list[int] = []
    basis = np.empty((len(columns), 0))
    for index, column in enumerate(columns.T):
        residual = column - basis @ (basis.T @ column)
        residual -= basis @ (basis.T @ residual)
        if np.linalg.norm(residual) > 1e-9 * np.linalg.norm(column):
            kept.append(index)
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
    return kept


def append_columns(
    design: Floats, names: tuple[str, ...], extra: Floats, extra_names: tuple[str, ...], rows: Bools | Ints
) -> tuple[Floats, tuple[str, ...]]:
    """Return `design` and `names` extended by the columns of `extra` that are not collinear in `rows`."""
    design, names = np.hstack([design, extra]), names + extra_names
    kept = find_independent_columns(design[rows])
    return design.take(kept, axis=1), tuple(names[index] for index in kept)


def check_estimable(design: Floats, names: tuple[str, ...], response: Floats, response_name: str) -> None:
    """Validate the observed rows of a regression.

    Raises:
        InputError: A term is zero or collinear.
        NotEnoughDataError: There are too few rows, or the residual variance is zero.
    """
    if len(response) < (required := len(names) + MIN_RESIDUAL_DEGREES_OF_FREEDOM):
        raise NotEnoughDataError(
            f"{response_name!r} has {len(response):,} responses, and a formula with {len(names)} "
            f"coefficients needs at least {required}.",
            code="too_few_responses",
            parameter="formula",
        )
    kept = find_independent_columns(np.column_stack([design, response]))
    reject_collinear_terms(design, names, kept)
    if len(names) not in kept:
        cause = "is an exact function of the terms" if np.ptp(response) else "is constant"
        message = f"{response_name!r} {cause}, so its variance cannot be estimated."
        raise NotEnoughDataError(message, code="zero_variance", parameter="formula", value=response_name)


def reject_collinear_terms(design: Floats, names: Sequence[str], kept: list[int]) -> None:
    """Raise InputError for the first column of `design` that `find_independent_columns` has not `kept`."""
    for index, term in enumerate(names):
        if index in kept:
            continue
        cause = "is zero in every row with a response"
        if design[:, index].any():
            previous = design[:, :index]
            sizes = np.abs(np.linalg.lstsq(previous, design[:, index])[0]) * np.linalg.norm(previous, axis=0)
            others = ", ".join(repr(names[other]) for other in np.flatnonzero(sizes > 1e-6 * sizes.max())[:8])
            cause = f"is collinear with {others} among the rows with a response"
        message = f"The term {term!r} {cause}. Merge or drop it."
        raise InputError(message, code="collinear_term", parameter="formula", value=term)
