"""Calibrated CN totals for a survey that observes only the respondents' ties.

In an undirected network, some sums over a unit's ties have a known population total. Regression on such a
control variate predicts the unobserved tie averages without a network model.
"""

import numpy as np

from ...arrays import Floats
from ...regression.least_squares import find_independent_columns, fit_least_squares
from ..population import SurveyPopulation
from .precision_predictor import PrecisionPredictor


def calibrate_averages(
    population: SurveyPopulation, values: Floats, residuals: Floats
) -> tuple[Floats, Floats, float]:
    """Return each unit's tie average of `values`, the variance added to each total, and its df.

    `residuals` are those of the model whose totals use the averages.
    """
    sample, design, unsampled = population.sample, population.design, population.unsampled[:, 0]
    # The averages need an intercept even if the formula has none.
    design = np.column_stack([design, np.ones(population.size)])
    design = design[:, find_independent_columns(design[sample])]
    count, term_count = len(sample), design.shape[1]
    averages = (population.ties.averaging @ values)[sample]
    average_predictor = PrecisionPredictor(population, design, averages)
    errors = averages - design[sample] @ average_predictor.fit.coefficients

    leverage = ((design[sample] @ average_predictor.fit.unscaled_covariance) * design[sample]).sum(axis=1)
    control, total = compute_control(population, values)
    slope, shift, slope_weights, control_residuals = 0.0, 0.0, np.zeros(count), np.zeros(count)
    if term_count in find_independent_columns(np.column_stack([design[sample], control])):
        control_predictor = PrecisionPredictor(population, design, control)
        control_residuals = control - design[sample] @ control_predictor.fit.coefficients
        slope = float(control_residuals @ errors) / control_predictor.fit.residual_sum_of_squares
        shift = float((total - control_predictor.predictions.sum()) / unsampled.sum())
        errors = errors - slope * control_residuals
        leverage += control_residuals**2 / control_predictor.fit.residual_sum_of_squares
        slope_weights = control_residuals / control_predictor.fit.residual_sum_of_squares

    # Hubs cause heavy tails: use leave-one-out errors, and Satterthwaite degrees of freedom.
    errors = errors / np.maximum(1 - leverage, 0.25)
    squares = (errors + residuals) ** 2
    degrees_of_freedom = max(2 * count * squares.mean() ** 2 / squares.var(), 3)
    error_variance = (errors @ errors + 2 * errors @ residuals) / count
    slope_variance = slope_weights**2 @ errors**2
    control_variance = slope**2 * (control_residuals @ control_residuals) / (count - term_count)
    variances, population_influence = [], None
    for target, influence in zip(
        population.iterate_targets(), average_predictor.compute_influences(), strict=True
    ):
        population_influence = influence if population_influence is None else population_influence
        sizes = target.sum(axis=0)
        # The control's total is known for the whole population, not for a domain.
        domain_influence = influence - population_influence * sizes / unsampled.sum()
        variances.append(
            max(float(error_variance), 0) * (influence**2).sum(axis=0)
            + control_variance * (domain_influence**2).sum(axis=0)
            + slope_variance * (shift * sizes) ** 2
        )
    return (
        average_predictor.predictions + slope * shift * unsampled,
        np.concatenate(variances),
        float(degrees_of_freedom),
    )


def compute_control(
    population: SurveyPopulation, values: Floats, *, downweight_hubs: bool = True
) -> tuple[Floats, float]:
    """Return the control variate of each respondent, and its known population total.

    `downweight_hubs` requires that tied units are selected independently, which clusters violate.
    """
    known, sample = population.network, population.sample
    rows = known.ties[sample].tocoo()
    source, target, weight = sample[rows.row], rows.col, rows.data
    values = values - (center := values.mean())

    def sum_by_respondent(tie_values: Floats) -> Floats:
        return np.bincount(rows.row, weight * tie_values, minlength=len(sample)).astype(float)

    if known.degrees is None:
        # Antisymmetric tie differences sum to zero. Ties to the sample identify hubs, which are downweighted
        # symmetrically.
        degrees = np.diff(known.ties.indptr)[sample]
        sample_degrees = np.bincount(target, minlength=population.size)
        hub_score = sample_degrees[source] - known.sampled[target] + sample_degrees[target] - 1
        overdispersion = (
            downweight_hubs * max(degrees.var() - degrees.mean(), 0) / max(degrees.mean(), 1) ** 2
        )
        return sum_by_respondent(
            (values[target] - values[source]) / (1 + overdispersion * hub_score / 2)
        ), 0.0

    # Regression splits each tie's contribution into two endpoint effects, whose sum the degrees determine,
    # and a remainder that the sample estimates. The lower-degree endpoint takes more of the remainder, which
    # limits the effect of an unsampled hub.
    has_ties = known.degrees > 0
    inverse = np.divide(1.0, known.degrees, out=np.zeros(population.size), where=has_ties)
    contribution = values[target] * inverse[source] + values[source] * inverse[target]
    endpoint_terms = np.column_stack([np.ones(population.size), values, inverse, values * inverse])
    share = np.sqrt(inverse[source]) / (np.sqrt(inverse[source]) + np.sqrt(inverse[target]))
    root = np.sqrt(weight * share)
    tie_terms = endpoint_terms[source] + endpoint_terms[target]
    kept = find_independent_columns(tie_terms)[: len(tie_terms) - 1]
    endpoint_effects = np.zeros(population.size)
    if kept:
        endpoint_effects = (
            endpoint_terms[:, kept]
            @ fit_least_squares(np.column_stack([tie_terms[:, kept], contribution]) * root[:, None])[0]
        )
    remainder = sum_by_respondent(
        share * (contribution - endpoint_effects[source] - endpoint_effects[target])
    )
    averages = sum_by_respondent(values[target] + center) * inverse[sample]
    # If no isolate responded, the isolates' average is set to the mean.
    non_isolate_count = population.size if has_ties[sample].all() else has_ties.sum()
    return averages - remainder, float(known.degrees @ endpoint_effects + center * non_isolate_count)
