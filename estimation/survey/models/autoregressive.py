"""The autocorrelation (AR) and disturbance (ND) models, fitted by maximum likelihood."""

from collections.abc import Callable
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from scipy.optimize import minimize_scalar

from ...arrays import Floats
from ...regression.least_squares import LeastSquares, fit_least_squares
from ...results import Caveat
from ..imputation.variance import compute_imputation_variances
from ..population import SurveyPopulation
from .covariance_predictor import CovariancePredictor
from .fit import Fit, build_parameters
from .likelihood import CovarianceLikelihood, Likelihood, select_likelihood
from .precision_predictor import PrecisionPredictor

_DIFFERENCE_STEP = 1e-3
# Variance of a uniform distribution on (-1, 1).
_UNIFORM_VARIANCE = 1 / 3
_MAX_STRENGTH_VARIANCE = 0.3**2
# AR, ND and repeated responses share the series that a population's likelihood caches.
_LIKELIHOODS: WeakKeyDictionary[SurveyPopulation, Likelihood] = WeakKeyDictionary()


def fit_autoregressive(
    model: str, population: SurveyPopulation, response: Floats, strength: float | None
) -> Fit:
    """Fit `ar` or `nd` by profile likelihood (Ord, 1975). A `strength` other than None is held fixed."""
    if population not in _LIKELIHOODS:
        _LIKELIHOODS[population] = select_likelihood(
            population.ties, population.design, population.sample, population.network.directed
        )
    is_lag_model, likelihood = model == "ar", _LIKELIHOODS[population]
    count, used_count = len(response), len(likelihood.used_indices)
    whiten_data = likelihood.build_whitener(response, is_lag_model)

    @cache
    def compute_profile(value: float) -> tuple[float, LeastSquares]:
        whitened, log_determinant = whiten_data(value)
        fit = fit_least_squares(whitened)
        return fit.compute_log_likelihood(used_count, log_determinant), fit

    warnings: list[Caveat] = []
    term_count = len(population.terms)
    is_estimated = strength is None
    slopes, strength_variance, reported_variance = np.zeros(term_count + 1), 0.0, np.nan
    if strength is None:
        strength = _maximize_likelihood(
            lambda value: compute_profile(value)[0],
            likelihood.bound,
            1e-4 if 500 < used_count < population.size else 1e-8,
        )
        (low, lower_fit), (peak, _), (high, upper_fit) = (
            compute_profile(strength + offset) for offset in (-_DIFFERENCE_STEP, 0, _DIFFERENCE_STEP)
        )
        information = (2 * peak - low - high) / _DIFFERENCE_STEP**2
        strength_variance = 1 / max(information, 1 / _UNIFORM_VARIANCE)
        differences = np.append(
            upper_fit.coefficients - lower_fit.coefficients,
            (upper_fit.residual_sum_of_squares - lower_fit.residual_sum_of_squares) / used_count,
        )
        slopes = differences / (2 * _DIFFERENCE_STEP)
        on_bound = abs(strength) > likelihood.bound - _DIFFERENCE_STEP
        reported_variance = np.nan if on_bound or information <= 0 else 1 / information
        warnings = _build_warnings(model, strength, on_bound, strength_variance, used_count, count)

    predictor = (
        CovariancePredictor(population, likelihood, response, strength, is_lag_model)
        if isinstance(likelihood, CovarianceLikelihood) and likelihood.covers_sample
        else PrecisionPredictor(population, population.design, response, strength, is_lag_model)
    )
    fit, degrees_of_freedom = predictor.fit, count - term_count - is_estimated
    mean = population.design @ fit.coefficients
    dependent = predictor.predictions - (0 if is_lag_model else mean)
    lagged_values = population.ties.averaging @ dependent
    plug_in, added = [], []
    for influence in predictor.compute_influences():
        plug_in.append(fit.residual_sum_of_squares / degrees_of_freedom * (influence**2).sum(axis=0))
        imputation_variances = (
            compute_imputation_variances(population, strength * influence, dependent) if is_lag_model else 0
        )
        added.append((lagged_values @ influence) ** 2 * strength_variance + imputation_variances)

    variance = fit.residual_sum_of_squares / count
    parameter_variances = (
        np.append(variance * fit.unscaled_covariance.diagonal(), 2 * variance**2 / count)
        + slopes**2 * strength_variance
    )
    log_likelihood = compute_profile(strength)[0]
    if used_count < count:
        # Extrapolate the subsample's log-likelihood gain over independence to all responses.
        independent = fit_least_squares(np.column_stack([population.design[population.sample], response]))
        log_likelihood = (
            independent.compute_log_likelihood(count)
            + (log_likelihood - compute_profile(0.0)[0]) * count / used_count
        )
    return Fit(
        model=model,
        parameters=build_parameters(
            model,
            [*population.terms, "sigma2", "lambda"],
            np.append(fit.coefficients, [variance, strength]),
            np.append(parameter_variances, reported_variance),
        ),
        predictions=predictor.predictions,
        residuals=(predictor.predictions - mean - strength * lagged_values)[population.sample],
        totals=population.compute_totals(predictor.predictions),
        plug_in_variances=np.concatenate(plug_in),
        variances=np.concatenate(plug_in) + np.concatenate(added),
        degrees_of_freedom=degrees_of_freedom,
        log_likelihood=log_likelihood,
        warnings=tuple(warnings),
    )


def _maximize_likelihood(likelihood: Callable[[float], float], bound: float, tolerance: float) -> float:
    """Search a coarse grid, extended only while the likelihood rises, then refine by Brent's method."""
    grid = [-0.6, -0.3, 0.0, 0.3, 0.6]
    for extension in (0.64, 0.8, 0.84, bound):
        best = max(grid, key=likelihood)
        if best in (grid[0], grid[-1]):
            grid = sorted([*grid, float(np.copysign(extension, best))])
    index = grid.index(best := max(grid, key=likelihood))
    if abs(best) == bound and likelihood(best) > likelihood(best - np.copysign(_DIFFERENCE_STEP, best)):
        return best
    bracket = grid[max(index - 1, 0)], grid[min(index + 1, len(grid) - 1)]
    return float(
        minimize_scalar(lambda value: -likelihood(value), bounds=bracket, options={"xatol": tolerance}).x
    )


def _build_warnings(
    model: str, strength: float, on_bound: bool, strength_variance: float, used_count: int, count: int
) -> list[Caveat]:
    warnings = []
    if on_bound:
        message = f"The {model} model's lambda is on its bound, {strength:g}. Do not interpret it."
        warnings.append(Caveat("parameter_on_bound", message))
    if strength_variance > _MAX_STRENGTH_VARIANCE:
        message = (
            f"The {model} model's likelihood is nearly flat in lambda. "
            "The total's interval allows for that, but do not interpret lambda."
        )
        warnings.append(Caveat("flat_likelihood", message))
    if used_count < count:
        message = (
            f"Lambda was estimated from {used_count:,} of the {count:,} responses, chosen at random. "
            "The coefficients and totals use them all."
        )
        warnings.append(Caveat("lambda_from_subsample", message))
    return warnings
