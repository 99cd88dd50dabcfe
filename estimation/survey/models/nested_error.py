"""The unit-level EBLUP of area means, from each area's size and covariate means.

Battese, Harter and Fuller (1988), JASA 83(401), with the mean squared error of Prasad and Rao (1990), JASA
85(409). With sampling weights it is the pseudo-EBLUP of You and Rao (2002), Canad. J. Statist. 30(3).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ...arrays import Floats, Ints
from ...errors import NotEnoughDataError
from ...regression.least_squares import LeastSquares, fit_least_squares
from ...results import Caveat
from ..population import build_membership
from ..results import Parameter
from .fit import build_parameters

_LOG_RATIO_GRID = np.log1p(np.append(0, np.logspace(-4, 8, 13)))


class AreaPredictions(NamedTuple):
    """Each array holds all the areas together, then each area."""

    totals: Floats
    variances: Floats
    degrees_of_freedom: Floats


@dataclass(frozen=True, eq=False)
class _Components:
    area: float
    residual: float
    covariance: Floats
    """Shape (2, 2): the asymptotic covariance of `area` and `residual`."""
    log_likelihood: float


class NestedErrorModel:
    """The fitted model y = design @ coefficients + area effect + independent error.

    Args:
        design: Shape (responses, terms).
        response: Shape (responses,).
        areas: Shape (responses,), with codes below `area_count`.
        area_count: The number of areas, including those without responses.
        weights: The respondents' sampling weights. They do not enter the variance components.
        restricted: Whether to estimate the variance components by REML instead of ML.

    Raises:
        NotEnoughDataError: The sample cannot separate the variance between areas from that within them.
    """

    def __init__(
        self,
        design: Floats,
        response: Floats,
        areas: Ints,
        area_count: int,
        weights: Floats | None = None,
        restricted: bool = True,
    ) -> None:
        self._data, self._areas = np.column_stack([design, response]), areas
        self._membership = build_membership(areas, area_count)
        self.counts = np.bincount(areas, minlength=area_count)
        self._plain_means = self._membership @ self._data / np.maximum(self.counts, 1)[:, None]
        # The likelihood depends on the rows only through the area means and this triangle.
        self._within = np.linalg.qr(self._data - self._plain_means[areas], mode="r")
        self._reml = self._estimate_components(restricted=True)
        self._components = self._reml if restricted else self._estimate_components(restricted=False)
        self.log_likelihood = self._components.log_likelihood

        self._weights = np.ones(len(areas)) if weights is None else weights / weights.mean()
        sums = np.maximum(self._membership @ self._weights, 1e-100)
        self._means = self._membership @ (self._data * self._weights[:, None]) / sums[:, None]
        self._effective_counts = (
            (self.counts > 0) * sums**2 / np.maximum(self._membership @ self._weights**2, 1e-100)
        )
        self.coefficients = self._solve_coefficients(self._components)[0]
        self._covariance = self._solve_coefficients(self._reml)[1]
        self._mean_residuals = self._means[:, -1] - self._means[:, :-1] @ self.coefficients
        self.effects: Floats = self._compute_shrinkage(self._components) * self._mean_residuals

    def predict_totals(self, sizes: Floats, totals: Floats) -> AreaPredictions:
        """Predict each area's total from `sizes`, 0 for an omitted area, and the (areas, terms) `totals`."""
        area, residual, covariance = self._reml.area, self._reml.residual, self._reml.covariance
        counts, effective_counts = np.minimum(self.counts, sizes), self._effective_counts
        values = totals @ self.coefficients + counts * self._mean_residuals + (sizes - counts) * self.effects
        # `weight` multiplies the area's mean residual, and `remainder` the error in the area's effect.
        shrinkage = self._compute_shrinkage(self._reml)
        remainder = (sizes - counts) * (1 - shrinkage)
        weight = sizes - remainder
        error_weight = np.maximum(weight**2 / np.maximum(effective_counts, 1) - 2 * weight + sizes, 0)
        imbalance = totals - weight[:, None] * self._means[:, :-1]
        gradient = np.array([residual, -area])
        component_error = (
            (sizes - counts) ** 2
            * effective_counts
            * (gradient @ covariance @ gradient)
            / (residual + effective_counts * area) ** 3
        )
        terms = np.column_stack([remainder**2, error_weight, component_error, imbalance])
        terms = np.vstack([terms.sum(axis=0), terms])
        slopes, imbalance = terms[:, :2], terms[:, 3:]
        variances = (
            slopes @ [area, residual] + 2 * terms[:, 2] + (imbalance @ self._covariance * imbalance).sum(1)
        )
        # Satterthwaite's approximation overstates the instability near a zero variance, where the estimate is
        # truncated, so the degrees of freedom between areas bound it.
        instability = np.maximum((slopes @ covariance * slopes).sum(axis=1), 1e-300)
        degrees_of_freedom = np.maximum(
            2 * variances**2 / instability, self._count_between_degrees_of_freedom()
        )
        degrees_of_freedom = np.minimum(degrees_of_freedom, len(self._data) - len(self.coefficients))
        return AreaPredictions(np.append(values.sum(), values), variances, degrees_of_freedom)

    def describe_parameters(
        self, names: tuple[str, ...], area_name: str
    ) -> tuple[tuple[Parameter, ...], tuple[Caveat, ...]]:
        """Return the parameters, and a warning if the variance between areas is zero."""
        components = self._components
        variances = [components.covariance[1, 1], components.covariance[0, 0] if components.area else np.nan]
        parameters = build_parameters(
            "multilevel",
            [*names, "sigma2", f"variance({area_name})"],
            np.append(self.coefficients, [components.residual, components.area]),
            np.append(self._covariance.diagonal(), variances),
        )
        message = (
            f"The variance between units of {area_name!r} is estimated as zero, so their estimates follow "
            "the formula. The intervals allow for a larger variance."
        )
        return parameters, () if components.area else (Caveat("parameter_on_bound", message),)

    def _count_between_degrees_of_freedom(self) -> float:
        """Satterthwaite's degrees of freedom of the variance of an average area's sample mean."""
        gradient = np.array([1, 1 / self.counts[self.counts > 0].mean()])
        variance = gradient @ [self._reml.area, self._reml.residual]
        return max(float(2 * variance**2 / (gradient @ self._reml.covariance @ gradient)), 1)

    def _compute_shrinkage(self, components: _Components) -> Floats:
        signal = self._effective_counts * components.area
        return np.asarray(signal / (signal + components.residual))

    def _solve_coefficients(self, components: _Components) -> tuple[Floats, Floats]:
        """Return the solution of the weighted GLS equations, and its covariance under the model."""
        # Quasi-demeaning by 1 - sqrt(1 - shrinkage) turns the equations into weighted least squares.
        complement = np.sqrt(1 - self._compute_shrinkage(components))[self._areas, None]
        means, roots = self._means[self._areas], np.sqrt(self._weights)[:, None]
        fit = fit_least_squares((self._data - (1 - complement) * means) * roots)
        scores = ((self._data - (1 - complement**2) * means) * roots**2)[:, :-1] @ fit.unscaled_covariance
        area_scores = self._membership @ scores
        covariance = components.residual * scores.T @ scores + components.area * area_scores.T @ area_scores
        return fit.coefficients, covariance

    def _fit_at_ratio(self, ratio: float) -> tuple[LeastSquares, Floats]:
        between = self._plain_means * np.sqrt(self.counts / (1 + self.counts * ratio))[:, None]
        return fit_least_squares(np.vstack([self._within, between])), between[:, :-1]

    def _compute_log_likelihood(self, ratio: float, restricted: bool) -> float:
        fit, log_determinant = self._fit_at_ratio(ratio)[0], np.log1p(self.counts * ratio).sum()
        if restricted:
            log_determinant -= np.linalg.slogdet(fit.unscaled_covariance)[1]
        return fit.compute_log_likelihood(
            len(self._data) - restricted * len(fit.coefficients), log_determinant
        )

    def _estimate_components(self, restricted: bool) -> _Components:
        def compute_loss(log_ratio: float) -> float:
            return -self._compute_log_likelihood(np.expm1(log_ratio), restricted)

        losses = [compute_loss(point) for point in _LOG_RATIO_GRID]
        best = int(np.argmin(losses))
        bracket = _LOG_RATIO_GRID[max(best - 1, 0)], _LOG_RATIO_GRID[min(best + 1, len(losses) - 1)]
        solution = minimize_scalar(compute_loss, bounds=bracket, options={"xatol": 1e-10})
        ratio = float(np.expm1(solution.x)) if solution.fun < losses[0] - 1e-10 else 0.0
        fit, between = self._fit_at_ratio(ratio)
        count, term_count = len(self._data), len(fit.coefficients)
        residual = fit.residual_sum_of_squares / (count - restricted * term_count)
        # The expected information, with each area mean discounted by its leverage.
        complements = (self.counts > 0) - (between @ fit.unscaled_covariance * between).sum(axis=1)
        within_df = count - term_count - complements.sum()
        if min(complements.sum(), within_df) < 0.5:
            cause = (
                "Too few domains have two or more responses"
                if within_df < 0.5
                else "The formula fits the mean of every sampled domain exactly"
            )
            message = f"{cause}, so the variance between domains cannot be estimated."
            raise NotEnoughDataError(message, code="area_variance_unidentified", parameter="domain")
        slopes = (
            np.column_stack([self.counts, np.ones(len(self.counts))]) / (1 + self.counts * ratio)[:, None]
        )
        information = (slopes.T * complements) @ slopes + np.diag([0, within_df])
        covariance = np.asarray(2 * residual**2 * np.linalg.inv(information), dtype=float)
        return _Components(ratio * residual, residual, covariance, self._compute_log_likelihood(ratio, False))
