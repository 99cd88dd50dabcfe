"""The standard and contextual (CN) models, fitted by ordinary least squares."""

import numpy as np

from ...arrays import Floats
from ...errors import NotEnoughDataError
from ...regression.least_squares import (
    MIN_RESIDUAL_DEGREES_OF_FREEDOM,
    find_independent_columns,
    fit_least_squares,
)
from ...results import Caveat
from ..imputation.variance import compute_imputation_variances
from ..population import SurveyPopulation
from .calibration import calibrate_averages
from .fit import Fit, build_parameters
from .precision_predictor import PrecisionPredictor


def fit_linear(model: str, population: SurveyPopulation, response: Floats) -> Fit:
    """Fit `standard` or `cn`. CN on a partial network without imputation is calibrated."""
    design, names, sample = population.design, population.terms, population.sample
    warnings: tuple[Caveat, ...] = ()
    if model == "cn":
        context, design, names, warnings = build_contextual_design(population)
    fit = fit_least_squares(np.column_stack([design[sample], response]))
    degrees_of_freedom = len(response) - len(names)
    variance = fit.residual_sum_of_squares / degrees_of_freedom
    residuals = response - design[sample] @ fit.coefficients
    effect = context @ fit.coefficients[len(population.terms) :] if model == "cn" else None

    calibration_variances: Floats | float = 0.0
    calibration_df = np.inf
    if effect is not None and not population.is_network_complete:
        averages, calibration_variances, calibration_df = calibrate_averages(population, effect, residuals)
        predictor = PrecisionPredictor(population, population.design, response - averages[sample])
        predictions: Floats = predictor.predictions + averages
        predictions[sample] = response
        # Nonrespondents' tie averages are unobserved, so their unexplained part counts as error.
        residuals[:] = population.compute_residuals(response)
    else:
        predictor = PrecisionPredictor(population, design, response)
        predictions = predictor.predictions
    plug_in, added = [], []
    for influence in predictor.compute_influences():
        plug_in.append(variance * (influence**2).sum(axis=0))
        added.append(
            0 * plug_in[-1] if effect is None else compute_imputation_variances(population, influence, effect)
        )
    return Fit(
        model=model,
        parameters=build_parameters(
            model,
            [*names, "sigma2"],
            np.append(fit.coefficients, variance),
            np.append(variance * fit.unscaled_covariance.diagonal(), 2 * variance**2 / degrees_of_freedom),
        ),
        predictions=predictions,
        residuals=residuals,
        totals=population.compute_totals(predictions),
        plug_in_variances=np.concatenate(plug_in),
        variances=np.concatenate(plug_in) + np.concatenate(added) + calibration_variances,
        degrees_of_freedom=degrees_of_freedom,
        variance_degrees_of_freedom=calibration_df,
        log_likelihood=fit.compute_log_likelihood(len(response)),
        warnings=warnings,
    )


def build_contextual_design(
    population: SurveyPopulation,
) -> tuple[Floats, Floats, tuple[str, ...], tuple[Caveat, ...]]:
    """Return the non-collinear context columns, the design with their averages, its names and warnings."""
    context, names = population.contextual
    term_count, response_count = len(population.terms), len(population.sample)
    if response_count < term_count + len(names) + MIN_RESIDUAL_DEGREES_OF_FREEDOM:
        raise NotEnoughDataError(
            f"The cn model has {term_count + len(names)} coefficients, too many for {response_count} "
            "responses. Use fewer terms in `context`.",
            code="too_few_responses",
            parameter="context",
        )
    design = np.hstack([population.design, population.ties.averaging @ context])
    kept = find_independent_columns(design[population.sample])
    indices = [index - term_count for index in kept if index >= term_count]
    if not indices:
        raise NotEnoughDataError(
            "The cn model requires a covariate whose tie average is not collinear with the formula. "
            "Name one in `context`.",
            code="missing_context",
            parameter="context",
        )
    warnings = tuple(
        Caveat("context_dropped", f"The tie average of {name!r} is collinear with other terms; cn omits it.")
        for index, name in enumerate(names)
        if index not in indices
    )
    average_names = tuple(f"around({names[index]})" for index in indices)
    return context[:, indices], design[:, kept], population.terms + average_names, warnings
