"""Selection and BIC averaging of the models that the observed ties support."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..errors import NotEnoughDataError
from ..results import Caveat
from .imputation.edge_imputation import impute_by_known_degrees, impute_by_predicted_degrees
from .isolates import add_isolate_terms, compute_isolate_variances
from .models import fit_model
from .models.fit import Fit
from .population import SurveyPopulation
from .variance_inflation import VarianceInflation

_NETWORK_MODELS = ("cn", "ar", "nd")
_MAX_SOLVED_CELLS = 2_000_000
"""The limit on people times domains for AR and ND in the average, which solve a system per domain."""
_MIN_WARNING_WEIGHT = 0.2
"""The warnings of a model with less weight appear only in its row of the comparison."""


@dataclass(frozen=True, eq=False)
class ModelSelection:
    """The reported fit, and the individual fits (standard first) with their weights in it."""

    chosen: Fit
    fits: tuple[Fit, ...]
    weights: Floats
    warnings: tuple[Caveat, ...]


def select_models(population: SurveyPopulation, response: Floats, model: str = "auto") -> ModelSelection:
    """Fit `model` and the standard model or, for "auto", average all supported models.

    Totals depend on imputed ties only if `population` has an imputation.
    """
    known, supported = population.known, _list_network_models(population)
    if model != "auto" and (model not in _NETWORK_MODELS or known is None or model in supported):
        fits = tuple(map(_build_fitter(population, response), dict.fromkeys(["standard", model])))
        return ModelSelection(fits[-1], fits, np.eye(len(fits))[-1], fits[-1].warnings)
    average = _average_models(population, response, supported)
    if model == "auto" or known is None or not supported:
        return average
    imputation = (
        impute_by_predicted_degrees(known, population.design)
        if known.degrees is None
        else impute_by_known_degrees(known)
    )
    fit = _build_fitter(replace(population, fill=imputation), response)(model)
    message = (
        f"The {model} parameters and comparison row assume that unobserved ties depend only on degrees. The "
        f"reported totals come from models without that assumption. For {model} totals, set `impute`."
    )
    warnings = (*average.warnings, Caveat("totals_without_fill", message), *fit.warnings)
    return ModelSelection(average.chosen, (*average.fits, fit), np.append(average.weights, 0), warnings)


def compute_bic(fit: Fit) -> float:
    """Return the Bayesian information criterion, counting the residual variance as a parameter."""
    count = len(fit.residuals)
    return float((count - fit.degrees_of_freedom + 1) * np.log(count) - 2 * fit.log_likelihood)


def average_fits(fits: Sequence[Fit]) -> tuple[Fit, Floats]:
    """Return the BIC-weighted average and its weights. Its variance includes the between-model variance."""
    scores = np.array([compute_bic(fit) for fit in fits])
    weights = np.exp((scores.min() - scores) / 2)
    weights /= weights.sum()
    totals = weights @ np.array([fit.totals for fit in fits])
    average = Fit(
        model="auto",
        parameters=tuple(parameter for fit in fits for parameter in fit.parameters),
        predictions=weights @ np.array([fit.predictions for fit in fits]),
        residuals=weights @ np.array([fit.residuals for fit in fits]),
        totals=totals,
        plug_in_variances=weights @ np.array([fit.plug_in_variances for fit in fits]),
        variances=weights @ np.array([fit.variances + (fit.totals - totals) ** 2 for fit in fits]),
        degrees_of_freedom=min(fit.degrees_of_freedom for fit in fits),
        variance_degrees_of_freedom=1 / (weights @ [1 / fit.interval_degrees_of_freedom for fit in fits]),
        skewness=weights @ np.array([fit.skewness for fit in fits]),
        log_likelihood=max(fit.log_likelihood for fit in fits),
    )
    return average, weights


def _build_fitter(population: SurveyPopulation, response: Floats) -> Callable[[str], Fit]:
    with_isolates, inflation = add_isolate_terms(population), VarianceInflation(population)

    def fit_adjusted(model: str) -> Fit:
        fit = fit_model(model, with_isolates if model in _NETWORK_MODELS else population, response)
        fit = inflation.inflate_variances(fit)
        added = compute_isolate_variances(model, with_isolates, response, fit.parameters[-1].value)
        return replace(fit, variances=fit.variances + added)

    return fit_adjusted


def _list_network_models(population: SurveyPopulation) -> tuple[str, ...]:
    known = population.known
    if known is None:
        return ()
    if population.is_network_complete:
        return ("cn",) if population.family == "binomial" else _NETWORK_MODELS
    return ("cn",) if known.extent == "ss+sr" and not known.directed else ()


def _average_models(
    population: SurveyPopulation, response: Floats, supported: tuple[str, ...]
) -> ModelSelection:
    fits, warnings, fit_adjusted = [], [], _build_fitter(population, response)
    if "ar" in supported and population.size * (len(population.unit_counts) - 1) > _MAX_SOLVED_CELLS:
        supported = ("cn",)
        message = (
            "The average omits the ar and nd models, which are slow with so many people and domains. "
            "Request one with `model`."
        )
        warnings.append(Caveat("model_left_out", message))
    for model in ("standard", *(["multilevel"] if population.levels else []), *supported):
        try:
            fits.append(fit_adjusted(model))
        except NotEnoughDataError as error:
            warnings.append(Caveat("model_left_out", f"The average omits the {model} model. {error}"))
    if population.known is not None and not supported:
        observed = (
            "ties within the sample" if population.known.extent == "ss" else "respondents' outgoing ties"
        )
        message = (
            f"The network was ignored: {observed} cannot improve a total without a model of the unobserved "
            "ties. To assume one, set `impute`."
        )
        warnings.append(Caveat("network_ignored", message))
    average, weights = average_fits(fits)
    for fit, weight in zip(fits, weights, strict=True):
        warnings += fit.warnings if weight >= _MIN_WARNING_WEIGHT else ()
    chosen = average if len(fits) > 1 else fits[0]
    return ModelSelection(chosen, tuple(fits), weights, tuple(dict.fromkeys(warnings)))
