"""The generalized regression (GREG) estimator for two-phase samples: a design, then nonresponse.

Särndal, Swensson and Wretman (1992), Model Assisted Survey Sampling, chapters 6 and 9.
"""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..inference.linearization import LinearizedEstimate
from ..inference.weights import ReplicateWeights

_RANK_TOLERANCE = 1e-12
"""Far above the rounding error of an eigenvalue, and far below any ratio of two weights."""


class RegressionEstimator:
    """A working model fitted to the respondents under every set of replicate weights.

    Its estimates have the design's error terms, followed by one nonresponse term per respondent.

    Args:
        replicates: Weights of the sampled nodes. Each row sums to 1.
        matrix: Shape (nodes, terms): the working model's design matrix, which spans the constant.
        response: Shape (nodes,).
        responded: Shape (nodes,). Marks the respondents that have a positive weight.
    """

    def __init__(
        self, replicates: ReplicateWeights, matrix: Floats, response: Floats, responded: Bools
    ) -> None:
        self._replicates, self._responded, self._response = replicates, responded, response
        self._weights = _select_columns(replicates.weights, np.flatnonzero(responded))
        self._respondent_index = np.cumsum(responded) - 1
        # Unscaled, a timestamp in milliseconds would make the intercept look like rounding error.
        self._scale = np.abs(matrix[responded]).max(axis=0)
        self._matrix = matrix / self._scale
        observed, roots = self._matrix[responded], np.sqrt(self._weights[0])
        self._coefficients = _fit_replicates(observed, response[responded, None], self._weights)[:, :, 0]
        self._projection = np.linalg.pinv(observed * roots[:, None]) * roots
        """Maps the responses to the full-sample coefficients."""
        self.predictions: Floats = self._matrix @ self._coefficients[0]

        # Replicates repeat a node that several of them observed, so they miss that part of the variance
        # from nonresponse. It is the Poisson sampling variance times the unreplicated fraction.
        weights = self._weights[0]
        unreplicated = np.maximum(1 - replicates.compute_variance(self._weights) / weights**2, 0)
        adjusted_weights = replicates.weights[0] @ self._matrix @ self._projection
        nonresponse_rate = 1 - weights / np.maximum(adjusted_weights, weights)
        leverage = np.minimum(np.einsum("ij,ji->i", observed, self._projection), 0.75)
        residuals = (response - self.predictions)[responded]
        self._nonresponse_errors = residuals * np.sqrt(unreplicated * nonresponse_rate / (1 - leverage))

    def estimate_mean(self, calibrated: Floats, rows: Ints, *, as_share: bool = False) -> LinearizedEstimate:
        """Return the mean prediction in `rows`, plus the mean residual of the respondents among them.

        `calibrated` is shaped like the replicate weights. With `as_share`, the mean is multiplied by the
        fraction of the population in `rows`.
        """
        respondents = rows[self._responded[rows]]
        columns = self._respondent_index[respondents]
        calibrated, weights = _select_columns(calibrated, rows), _select_columns(self._weights, columns)
        shares, totals = calibrated.sum(axis=1), weights.sum(axis=1)
        imbalance = calibrated @ self._matrix[rows] / shares[:, None]
        imbalance -= weights @ self._matrix[respondents] / totals[:, None]
        means = weights @ self._response[respondents] / totals + (imbalance * self._coefficients).sum(axis=1)
        influence = imbalance[0] @ self._projection
        influence[columns] += weights[0] / totals[0]
        return (
            self._linearize_estimates(means * shares, influence * shares[0])
            if as_share
            else self._linearize_estimates(means, influence)
        )

    def compute_weight_factors(self, calibrated: Floats) -> Floats:
        """Return by node the GREG weight over the design weight, which is 0 for a nonrespondent."""
        factors = np.zeros(len(self._responded))
        factors[self._responded] = calibrated[0] @ self._matrix @ self._projection / self._weights[0]
        return factors

    def estimate_coefficients(self, matrix: Floats) -> LinearizedEstimate:
        """Return the population's least-squares coefficients on `matrix`, which the working model spans.

        Regressing the predictions of all sampled nodes corrects for nonresponse that the working model
        explains. Without nonresponse, this is weighted least squares on `matrix` alone.
        """
        scale = np.abs(matrix).max(axis=0)
        maps = _fit_replicates(matrix / scale, self._matrix, self._replicates.weights) / scale[:, None]
        return self._linearize_estimates(
            np.einsum("rjk,rk->rj", maps, self._coefficients), maps[0] @ self._projection
        )

    def _linearize_estimates(self, estimates: Floats, influence: Floats) -> LinearizedEstimate:
        terms = self._replicates.linearize(estimates).terms
        return LinearizedEstimate(np.concatenate([terms, influence * self._nonresponse_errors], axis=-1))


def _select_columns(weights: Floats, columns: Ints) -> Floats:
    """Return the sorted, distinct `columns`, without a copy if those are all."""
    return weights if len(columns) == weights.shape[1] else weights.take(columns, axis=1)


def _fit_replicates(matrix: Floats, responses: Floats, weights: Floats) -> Floats:
    """Return least-squares coefficients of shape (replicates, terms, responses), by row of `weights`.

    The rows are factorized once. Cross products of an orthonormal basis do not square the condition number.
    """
    basis, triangle = np.linalg.qr(matrix)
    basis = np.ascontiguousarray(basis.T)
    coefficients = []
    for row in weights:
        weighted = basis * row
        values, vectors = np.linalg.eigh(weighted @ basis.T)
        # A replicate can lack a rare category. Its coefficients are then those of least norm.
        is_kept = values > _RANK_TOLERANCE * values[-1]
        kept = vectors[:, is_kept].T
        projected = kept @ (weighted @ responses) / values[is_kept, None]
        coefficients.append(np.linalg.lstsq(kept @ triangle, projected)[0])
    return np.array(coefficients)
