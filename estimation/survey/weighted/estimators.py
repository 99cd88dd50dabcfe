"""Horvitz-Thompson, Hájek and calibration estimators, and regression with design-based standard errors."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...arrays import Floats
from ...inference.calibration import calibrate_weights
from ...regression.glm import FAMILIES, fit_glm
from ...regression.least_squares import find_independent_columns
from ..models.fit import build_parameters
from ..population import build_membership
from ..results import Parameter
from .variance import DomainEstimates, DomainVariance


class CalibratedEstimator:
    """Weighted totals and means, with the weights calibrated to whatever is known.

    Args:
        weights: The respondents' design weights.
        size: The population's size, if known.
        known: The (rows, terms) columns whose population means are known, and those means.
    """

    def __init__(
        self, weights: Floats, size: float | None = None, known: tuple[Floats, Floats] | None = None
    ) -> None:
        columns, means = known or (np.zeros((len(weights), 0)), np.zeros(0))
        self._design_weights = weights
        self.weights = calibrate_weights(weights * (size / weights.sum() if size else 1), columns, means)
        # Calibration removes from every statistic its regression on the known columns (Deville, 1999).
        matrix = np.column_stack([np.ones(len(weights)), columns - means])[:, int(size is None) :]
        roots = np.sqrt(weights)[:, None]
        self._basis = np.linalg.qr(matrix[:, find_independent_columns(matrix)] * roots)[0] / roots
        self._leverage = weights * np.square(self._basis).sum(axis=1)

    def estimate_totals(self, variance: DomainVariance, response: Floats) -> DomainEstimates:
        values = variance.sum_by_domain(self.weights * response)
        return self._linearize_estimates(variance, values, response, None)

    def estimate_means(self, variance: DomainVariance, response: Floats) -> DomainEstimates:
        sizes = variance.sum_by_domain(self.weights)
        sizes[sizes <= 0] = np.nan
        means = variance.sum_by_domain(self.weights * response) / sizes
        leverage = np.maximum(self._leverage, self.weights / sizes[variance.domains])
        scores = (response - means[variance.domains]) / sizes[variance.domains]
        return self._linearize_estimates(variance, means, np.nan_to_num(scores), np.nan_to_num(leverage))

    def compute_residuals(self, values: Floats) -> Floats:
        return np.asarray(values - self._basis @ (self._basis.T @ (self._design_weights * values)))

    def _linearize_estimates(
        self, variance: DomainVariance, values: Floats, scores: Floats, leverage: Floats | None
    ) -> DomainEstimates:
        shared = None
        if self._basis.shape[1]:
            weighted = self._basis * (self._design_weights * scores)[:, None]
            loadings = build_membership(variance.domains, variance.domain_count) @ weighted
            shared = self._basis * self.weights[:, None], -loadings
        return variance.build_estimates(values, self.weights * scores, leverage, shared)


class WeightedRegression:
    """A pseudo-maximum-likelihood fit with Binder's (1983) sandwich variance, as in R's `survey::svyglm`.

    Args:
        matrix: Shape (rows, terms), with the column names `names`.
        response: Shape (rows,).
        weights: Shape (rows,).
        family: "gaussian" or "binomial".
        fitted_response: The response to fit, if not `response`.
    """

    def __init__(
        self,
        matrix: Floats,
        names: Sequence[str],
        response: Floats,
        weights: Floats,
        family: str,
        fitted_response: Floats | None = None,
    ) -> None:
        self._names, self.family = names, FAMILIES[family]
        self.coefficients, self._inverse_information = fit_glm(
            matrix, response if fitted_response is None else fitted_response, weights, family, names=names
        )
        fitted = self.predict_means(matrix)
        self.residuals = response - fitted
        projected = matrix @ self._inverse_information
        self.influence: Floats = projected * (weights * self.residuals)[:, None]
        """Shape (rows, terms): each row's influence on the coefficients."""
        self.leverage: Floats = weights * self.family.variance(fitted) * (projected * matrix).sum(axis=1)

    def predict_means(self, matrix: Floats) -> Floats:
        return self.family.mean(matrix @ self.coefficients)

    def iterate_parameters(self, model: str, variance: DomainVariance) -> Iterator[Parameter]:
        variances = np.concatenate([variance.compute_variances(column) for column in self.influence.T])
        yield from build_parameters(model, self._names, self.coefficients, variances)
