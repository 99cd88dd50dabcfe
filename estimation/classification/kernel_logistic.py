"""The scorer for embeddings and codebooks: Bayesian logistic regression, which needs no label to start."""

from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, log_expit, softmax

from ..arrays import Floats, Ints
from .features import Features
from .ridge import factor_kernel, solve_kernel_ridge

# Prior variances of the coefficients. They affect precision only; benchmarks/embeddings.py ablates them.
SPARSE_VARIANCE, DENSE_VARIANCE, INTERCEPT_VARIANCE = 16.0, 6.0, 16.0
MAX_NEWTON_ITERATIONS = 50
LOGIT_TOLERANCE = 0.02


class KernelLogisticScorer:
    """A `HeldOutScorer`: each class against the rest, under a Gaussian prior with mean `Features.prior`.

    Held-out scores are the cavity means of the Laplace approximation (Vehtari et al. 2016). Probabilities
    have `class_count` columns, including the classes that no training row has.
    """

    held_out: Floats

    def __init__(self, class_count: int) -> None:
        self._class_count = class_count
        # With two classes, the second model would mirror the first.
        self._model_count = 1 if class_count == 2 else class_count

    def fit(self, features: Features, classes: Ints, /, partners: Ints | None = None) -> Self:
        partners = np.arange(len(classes)) if partners is None else partners
        kernel = SPARSE_VARIANCE * (features.sparse @ features.sparse.T).toarray() + INTERCEPT_VARIANCE
        kernel += DENSE_VARIANCE * (features.dense @ features.dense.T)
        logits = self._compute_prior_logits(features)
        duals = np.zeros_like(logits)
        for index in range(self._model_count if len(classes) else 0):
            duals[:, index], logits[:, index] = _fit_laplace(
                kernel, logits[:, index], classes == index, partners
            )
        self._sparse_weights = SPARSE_VARIANCE * (features.sparse.T @ duals)
        self._dense_weights = DENSE_VARIANCE * (features.dense.T @ duals)
        self._intercept = INTERCEPT_VARIANCE * duals.sum(axis=0)
        self.held_out = self._convert_logits(logits)
        return self

    def predict_proba(self, features: Features, /) -> Floats:
        logits = features.sparse @ self._sparse_weights + features.dense @ self._dense_weights
        return self._convert_logits(logits + self._intercept + self._compute_prior_logits(features))

    def _compute_prior_logits(self, features: Features) -> Floats:
        logits = np.full((len(features.dense), self._class_count), -np.log(self._class_count - 1))
        if features.prior is not None:
            logits[:, : features.prior.shape[1]] += features.prior
        return logits[:, : self._model_count]

    def _convert_logits(self, logits: Floats) -> Floats:
        if self._model_count == 1:
            return expit(np.hstack([logits, -logits]))
        return softmax(log_expit(logits), axis=1)


def _fit_laplace(kernel: Floats, mean: Floats, outcome: Floats, partners: Ints) -> tuple[Floats, Floats]:
    """Return the dual coefficients at the posterior mode, and the held-out logits.

    A Newton step is a ridge regression of the working response, with a penalty for each row.
    """

    def compute_loss(duals: Floats, logits: Floats) -> float:
        return float(duals @ (logits - mean) / 2 - log_expit((2.0 * outcome - 1) * logits).sum())

    duals: Floats = np.zeros(len(mean))
    logits = mean
    for _ in range(MAX_NEWTON_ITERATIONS):
        probability = expit(logits)
        penalty = 1 / np.maximum(probability * (1 - probability), 1e-9)
        response = logits + (outcome - probability) * penalty
        step = lapack.dpotrs(factor_kernel(kernel, penalty), response - mean, lower=True)[0] - duals
        if np.abs(shift := kernel @ step).max() < LOGIT_TOLERANCE:
            break
        loss = compute_loss(duals, logits)
        while compute_loss(duals + step, logits + shift) > loss:
            step, shift = step / 2, shift / 2
        duals, logits = duals + step, logits + shift
    duals, residuals = solve_kernel_ridge(kernel, penalty, (response - mean)[:, None], partners)
    return duals[:, 0], response - residuals[:, 0]
