"""Domain estimates that borrow strength through a random intercept per domain, in linear time."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Floats
from ..errors import NotEnoughDataError
from .isolates import add_isolate_terms
from .model_averaging import ModelSelection, compute_bic
from .models import fit_model
from .models.fit import Fit
from .models.linear import build_contextual_design
from .population import SurveyPopulation, build_membership
from .variance_inflation import VarianceInflation
lazy from .models.nested_error import NestedErrorModel


def select_area_model(
    population: SurveyPopulation, response: Floats, column: str, *, use_ties: bool, restricted: bool
) -> ModelSelection:
    """Fit the multilevel model with the domains in `column` as its only level.

    With `use_ties`, the model includes the covariates' tie averages if they lower its BIC. `restricted`
    selects REML over ML.

    Raises:
        NotEnoughDataError: The sample cannot identify the variance between domains.
    """
    assert population.domain is not None
    population = replace(population, levels=((column, population.domain),))
    candidates = [population]
    if use_ties:
        with suppress(NotEnoughDataError):
            _, design, names, _ = build_contextual_design(add_isolate_terms(population))
            candidates.append(replace(population, design=design, names=names))
    fit_area_model = partial(fit_model, "multilevel")
    if population.family == "gaussian":
        fit_area_model = partial(_fit_nested_error, restricted=restricted)
    chosen, population = min(
        ((fit_area_model(each, response), each) for each in candidates), key=lambda pair: compute_bic(pair[0])
    )
    # The domains' errors are the model's. The population total also gets the robust adjustments.
    overall = replace(population, domain=None)
    adjusted = VarianceInflation(overall).inflate_variances(
        replace(
            chosen,
            variances=chosen.variances[:1],
            variance_degrees_of_freedom=chosen.interval_degrees_of_freedom[:1],
        )
    )
    chosen = replace(
        chosen,
        variances=np.append(adjusted.variances, chosen.variances[1:]),
        variance_degrees_of_freedom=np.append(
            adjusted.variance_degrees_of_freedom, chosen.interval_degrees_of_freedom[1:]
        ),
        skewness=np.append(adjusted.skewness, np.zeros(len(chosen.totals) - 1)),
    )
    baseline = replace(candidates[0], domain=None)
    standard = VarianceInflation(baseline).inflate_variances(fit_model("standard", baseline, response))
    return ModelSelection(chosen, (standard, chosen), np.array([0.0, 1.0]), chosen.warnings)


def _fit_nested_error(population: SurveyPopulation, response: Floats, restricted: bool) -> Fit:
    (name, areas), sample, sizes = population.levels[0], population.sample, population.unit_counts[1:]
    model = NestedErrorModel(population.design[sample], response, areas[sample], len(sizes), None, restricted)
    totals, variances, degrees_of_freedom = model.predict_totals(
        sizes, build_membership(areas) @ population.design
    )
    predictions = population.design @ model.coefficients + model.effects[areas]
    residuals = response - predictions[sample]
    predictions[sample] = response
    parameters, warnings = model.describe_parameters(population.terms, name)
    variances[population.unsampled_counts == 0] = 0
    return Fit(
        model="multilevel",
        parameters=parameters,
        predictions=predictions,
        residuals=residuals,
        totals=totals,
        plug_in_variances=variances,
        variances=variances,
        degrees_of_freedom=len(sample) - len(population.terms) - 1,
        variance_degrees_of_freedom=degrees_of_freedom,
        log_likelihood=model.log_likelihood,
        warnings=warnings,
    )
