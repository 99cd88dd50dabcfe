"""Logistic versions of the standard, contextual (CN) and multilevel models, for a binary response.

Random intercepts are integrated out by Gaussian variational approximation (Ormerod and Wand, 2012, Journal of
Computational and Graphical Statistics 21(1)), which reduces each iteration to a weighted linear mixed model.
"""

import numpy as np
from scipy.special import expit

from ...arrays import Floats
from ...regression.glm import fit_glm
from ...results import Caveat
from ..population import SurveyPopulation
from .calibration import calibrate_averages
from .fit import Fit, build_parameters, compute_truncated_mean
from .linear import build_contextual_design
lazy from .multilevel import MixedModelEquations

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
_MAX_ITERATIONS = 100
_MAX_VARIANCE = 25.0
"""Units whose responses are all equal would drive the variance to infinity. At 25, most units are that."""


def shrink_response(response: Floats, weights: Floats | None = None) -> Floats:
    """Return `response` mixed with one pseudo-observation of its mean, spread over the rows.

    This unit-information prior keeps the coefficients finite under separation, and the mean prediction
    equal to the mean response (Clogg et al., 1991, JASA 86(413)).
    """
    return response + (np.average(response, weights=weights) - response) / (len(response) + 1)


def fit_logistic(model: str, population: SurveyPopulation, response: Floats) -> Fit:
    """Fit `standard` or `cn`. CN on a partial network integrates over the calibrated tie averages."""
    design, names, sample = population.design, population.terms, population.sample
    warnings: tuple[Caveat, ...] = ()
    if model == "cn":
        context, design, names, warnings = build_contextual_design(population)
    shrunk = shrink_response(response)
    coefficients, covariance = fit_glm(design[sample], shrunk, np.ones(len(sample)), "binomial", names=names)
    predictor = design @ coefficients
    log_likelihood = float(response @ predictor[sample] - np.logaddexp(0, predictor[sample]).sum())
    residuals = response - expit(predictor[sample])
    calibration_variances: Floats | float = 0.0
    spread, calibration_df = 0.0, np.inf
    if model == "cn" and not population.is_network_complete:
        term_count = len(population.terms)
        averages, calibration_variances, calibration_df = calibrate_averages(
            population, context @ coefficients[term_count:], np.zeros(len(sample))
        )
        roots = np.sqrt(_integrate_logistic(predictor[sample], 0)[1])[:, None]
        spread = float(population.compute_residuals(predictor[sample]).var())
        predictor = population.design @ coefficients[:term_count] + averages
        # The gradient needs the unobserved columns' means where p(1 - p) is large.
        design = (
            population.design @ np.linalg.lstsq(population.design[sample] * roots, design[sample] * roots)[0]
        )
    probabilities, slopes = _integrate_logistic(predictor, spread)
    gradients = population.targets @ (design * slopes[:, None])
    mean_slopes = population.targets @ slopes / np.maximum(population.unsampled_counts, 1)
    variances = population.targets @ slopes + (gradients @ covariance * gradients).sum(axis=1)
    probabilities[sample] = response
    return Fit(
        model=model,
        parameters=build_parameters(model, names, coefficients, covariance.diagonal()),
        predictions=probabilities,
        residuals=residuals,
        totals=population.compute_totals(probabilities),
        plug_in_variances=variances,
        variances=variances + mean_slopes**2 * calibration_variances,
        degrees_of_freedom=len(sample) - len(names),
        variance_degrees_of_freedom=calibration_df,
        log_likelihood=log_likelihood,
        family="binomial",
        warnings=warnings,
    )


def fit_multilevel_logistic(population: SurveyPopulation, response: Floats) -> Fit:
    """Fit nested random intercepts on the logit scale, with REML-type variances."""
    sample, shrunk = population.sample, shrink_response(response)
    model, names = MixedModelEquations(population, response), [name for name, _ in population.levels]
    design = population.design[sample]
    predictor = design @ fit_glm(design, shrunk, np.ones(len(sample)), "binomial", names=population.terms)[0]
    variances: Floats = np.full(len(names), 0.3)
    spread: Floats = np.zeros(len(sample))
    for _ in range(_MAX_ITERATIONS):
        fitted, weights = _integrate_logistic(predictor, spread)
        weights = np.maximum(weights, 1e-12)
        model.set_weights(predictor + (shrunk - fitted) / weights, weights)
        variances = model.estimate_variances(variances, _MAX_VARIANCE)
        model.solve_equations(variances)
        step = model.compute_fitted_values(sample) - predictor
        predictor = predictor + step / max(np.abs(step).max(), 1)
        spread = _compute_posterior_variances(population, weights, variances)[0][sample]
        if np.abs(step).max() < 1e-3:
            break
    penalty = model.compute_effect_penalty() + model.log_determinant - weights @ spread
    cumulants = np.logaddexp(0, predictor[:, None] + np.sqrt(spread)[:, None] * _NODES) @ _NODE_WEIGHTS
    coefficients, covariance, _ = model.fit

    def predict_probabilities(values: Floats) -> tuple[Floats, Floats]:
        model.solve_equations(values)
        spreads = _compute_posterior_variances(population, weights, values)[0]
        probabilities, slopes = _integrate_logistic(model.compute_fitted_values(), spreads)
        probabilities[sample] = response
        return probabilities, slopes

    predictions, slopes = predict_probabilities(variances)
    totals = population.compute_totals(predictions)
    level_df = np.array(
        [population.compute_group_moments(units).degrees_of_freedom for _, units in population.levels]
    )
    errors = _compute_posterior_variances(population, weights, variances)[1]
    # A small sample cannot establish a zero variance, so the intervals use the variances' posterior means.
    upper = np.minimum(compute_truncated_mean(variances, errors), _MAX_VARIANCE)
    total_variances = model.compute_total_variances(upper, slopes)
    remaining = model.compute_total_variances(0 * upper, slopes)
    share = 1 - remaining / np.maximum(total_variances, 1e-300)
    return Fit(
        model="multilevel",
        parameters=build_parameters(
            "multilevel",
            [*population.terms, *(f"variance({name})" for name in names)],
            np.append(coefficients, variances),
            np.append(covariance.diagonal(), np.where(variances > 1e-6, errors**2, np.nan)),
        ),
        predictions=predictions,
        residuals=response - fitted,
        totals=totals,
        plug_in_variances=model.compute_total_variances(variances, slopes),
        variances=total_variances,
        degrees_of_freedom=len(sample) - len(coefficients) - len(names),
        variance_degrees_of_freedom=level_df.min() / np.maximum(share**2, 1e-100),
        log_likelihood=float(response @ predictor - cumulants.sum() - penalty / 2),
        family="binomial",
    )


def _integrate_logistic(predictor: Floats, variance: Floats | float) -> tuple[Floats, Floats]:
    """Return the means of p and of p(1 - p), where logit(p) is normal around `predictor`."""
    nodes = zip(_NODES, _NODE_WEIGHTS, strict=True) if np.any(variance) else [(0.0, 1.0)]
    means, slopes, deviation = np.zeros(len(predictor)), np.zeros(len(predictor)), np.sqrt(variance)
    for node, weight in nodes:
        probabilities = expit(predictor + node * deviation)
        means += weight * probabilities
        slopes += weight * probabilities * (1 - probabilities)
    return means, slopes


def _compute_posterior_variances(
    population: SurveyPopulation, weights: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """Return the posterior variance of each member's effects, and the standard errors of `variances`."""
    sample, complements, errors = population.sample, [], []
    # Upward pass: each unit hands its parent the precision that its own effect does not absorb.
    for (_, units), variance in zip(population.levels[::-1], variances[::-1], strict=True):
        precision = np.bincount(units[sample], weights, units.max() + 1)
        complement = 1 / (1 + variance * precision)
        weights = weights * complement[units[sample]]
        complements.append(complement[units])
        errors.append(np.sqrt(2) / np.linalg.norm(precision * complement))
    spread = np.zeros(population.size)
    for complement, variance in zip(complements[::-1], variances, strict=True):
        spread = complement * (complement * spread + variance)
    return spread, np.array(errors[::-1])
