"""The default scorer: kernel ridge regression, whose held-out scores have a closed form."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..arrays import Floats, Ints
from .features import Features

PENALTIES = (1.0, 4.0, 16.0)


class RidgeScorer:
    """A `HeldOutScorer`: least squares on class indicators, calibrated on its held-out outputs."""

    held_out: Floats

    def fit(self, features: Features, classes: Ints, /, partners: Ints | None = None) -> Self:
        partners = np.arange(len(classes)) if partners is None else partners
        indicators = np.eye(classes.max() + 1)[classes]
        targets = indicators - indicators.mean(axis=0)
        # With a fitted intercept, holding out a row would shift its score away from its own label, which
        # leaks the label to a later model. Centred features need no intercept.
        kernel = (features.sparse @ features.sparse.T).toarray() + features.dense @ features.dense.T
        means = kernel.mean(axis=0)
        kernel += means.mean() - means - means[:, None]

        best_alignment = -np.inf
        for penalty in PENALTIES:
            candidate_duals, residuals = solve_kernel_ridge(kernel, penalty, targets, partners)
            candidate = targets - residuals
            # Calibration sets the scale, so only the direction of the outputs is compared.
            alignment = np.vdot(candidate, targets) / (np.linalg.norm(candidate) + 1e-9)
            if alignment <= best_alignment:
                break
            best_alignment, duals, outputs = alignment, candidate_duals, candidate
        self._calibrate = fit_softmax_calibration(outputs, classes)
        self._sparse_weights, self._dense_weights = features.sparse.T @ duals, features.dense.T @ duals
        self._offset = means @ duals
        self.held_out = self._calibrate(outputs)
        return self

    def predict_proba(self, features: Features, /) -> Floats:
        outputs = features.sparse @ self._sparse_weights + features.dense @ self._dense_weights
        return self._calibrate(outputs - self._offset)


def factor_kernel(kernel: Floats, penalty: float | Floats) -> NDArray[np.float64]:
    """Return the Cholesky factor of `kernel` plus the diagonal `penalty`, in the lower triangle."""
    penalized = kernel.astype(np.float64)
    penalized[np.diag_indices_from(penalized)] += penalty
    # The transpose of a symmetric matrix is in Fortran order, which spares LAPACK a copy.
    return lapack.dpotrf(penalized.T, lower=True, clean=False, overwrite_a=True)[0]


def solve_kernel_ridge(
    kernel: Floats, penalty: float | Floats, targets: Floats, partners: Ints
) -> tuple[Floats, Floats]:
    """Return the dual coefficients, and each row's residual under a fit without it and its partner.

    With A the inverse of the penalized kernel, a held-out set S has the residuals inv(A[S, S]) duals[S].
    """
    rows = np.arange(len(targets))
    factor = factor_kernel(kernel, penalty)
    duals, _ = lapack.dpotrs(factor, targets.astype(np.float64), lower=True)
    inverse, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    diagonal = inverse.diagonal()[:, None]
    off_diagonal = inverse[np.maximum(rows, partners), np.minimum(rows, partners)] * (partners != rows)
    off_diagonal = off_diagonal[:, None]
    determinant = diagonal * diagonal[partners] - off_diagonal**2
    return duals, (diagonal[partners] * duals - off_diagonal * duals[partners]) / determinant


def fit_softmax_calibration(outputs: Floats, classes: Ints) -> Callable[[Floats], Floats]:
    """Fit a softmax with one slope to held-out `outputs`. Uninformative outputs give class frequencies."""
    indicators = np.eye(outputs.shape[1])[classes]
    log_counts = np.log(indicators.sum(axis=0) + 1e-3)
    scale = max(float(outputs.std()), 1e-6)

    def compute_logits(parameters: Floats, values: Floats) -> Floats:
        logits: Floats = parameters[0] / scale * values + parameters[1:] + log_counts
        return logits

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        log_probabilities = log_softmax(compute_logits(parameters, outputs), axis=1)
        residuals = np.exp(log_probabilities) - indicators
        gradient = np.append(np.vdot(residuals, outputs) / scale, residuals.sum(axis=0))
        # A weak L2 penalty keeps the fit finite where the classes are separable.
        loss = 0.05 * parameters @ parameters - np.vdot(log_probabilities, indicators)
        return loss, gradient + 0.1 * parameters

    initial = np.append(1.0, np.zeros(len(log_counts)))
    bounds = [(0, np.inf)] + [(-np.inf, np.inf)] * len(log_counts)
    fitted = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds).x
    return lambda values: softmax(np.asfortranarray(compute_logits(fitted, values)), axis=1)
