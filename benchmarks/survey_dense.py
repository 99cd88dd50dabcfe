"""The formulas of Suesse and Chambers (2013) with dense matrices: the reference for correctness and speed."""

import numpy as np
from scipy.optimize import minimize_scalar


def normalize_rows(ties):
    sums = ties.sum(axis=1, keepdims=True)
    return ties / np.where(sums > 0, sums, 1)


def compute_moments(model, averaging, design, strength):
    """Return H and V. The design's first column is the intercept."""
    identity = np.eye(len(design))
    if model == "standard":
        return design, identity
    if model == "cn":
        return np.hstack([design, averaging @ design[:, 1:]]), identity
    inverse = np.linalg.inv(identity - strength * averaging)
    return inverse @ design if model == "ar" else design, inverse @ inverse.T


def compute_blup(mean_design, covariance, sample, response):
    """The partitioned formula. `error` gives a total's mean squared error over sigma2."""
    size, count = len(mean_design), len(sample)
    precision = np.linalg.inv(covariance[np.ix_(sample, sample)])
    sampled = mean_design[sample]
    unscaled_covariance = np.linalg.inv(sampled.T @ precision @ sampled)
    coefficients = unscaled_covariance @ sampled.T @ precision @ response
    residuals = response - sampled @ coefficients
    sum_of_squares = residuals @ precision @ residuals
    prediction_weights = covariance[:, sample] @ precision
    imbalance = mean_design - prediction_weights @ sampled

    def compute_error(target=None):
        target = np.ones(size) if target is None else target.copy()
        target[sample] = 0
        conditional_variance = target @ covariance @ target - (target @ prediction_weights) @ (
            covariance[sample] @ target
        )
        return conditional_variance + target @ imbalance @ unscaled_covariance @ (imbalance.T @ target)

    log_determinant = -np.linalg.slogdet(precision)[1]
    return {
        "coefficients": coefficients,
        "predictions": mean_design @ coefficients + prediction_weights @ residuals,
        "squares": sum_of_squares,
        "error": compute_error,
        "log_likelihood": -(count * np.log(2 * np.pi * sum_of_squares / count) + count + log_determinant) / 2,
    }


def compute_eblup(model, averaging, design, sample, response, tolerance=1e-5):
    """Return the maximum-likelihood strength, and the BLUP at that strength."""

    def fit_at(strength):
        return compute_blup(*compute_moments(model, averaging, design, strength), sample, response)

    solution = minimize_scalar(
        lambda strength: -fit_at(strength)["log_likelihood"],
        bounds=(-0.95, 0.95),
        options={"xatol": tolerance},
    )
    return solution.x, fit_at(solution.x)
