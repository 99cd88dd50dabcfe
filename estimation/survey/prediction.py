"""Model-based prediction of totals from a table with a row for every population member."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..arrays import Bools, Floats
from ..errors import InputError, NotEnoughDataError
from ..inference.proportions import apply_beta_interval, apply_wilson_interval, is_binary
from ..inference.skewness import compute_skewed_limits
from ..regression.formula import Formula
from ..regression.model_frame import ModelFrame
from ..results import Caveat, Estimate
from .area_effects import select_area_model
from .domains import add_domain_terms
from .inputs import build_population
from .model_averaging import ModelSelection, compute_bic, select_models
from .models.fit import Fit
from .network_extent import check_tie_balance
from .options import SurveyOptions
from .population import SurveyPopulation
from .results import Comparison, SurveyEstimates, SurveyMetadata, compute_gain, describe_options
from .sampling_checks import check_cluster_variance, check_selection

_MAX_DENSE_CELLS = 20_000_000


def predict_totals(frame: ModelFrame, formula: str, ties: Any, options: SurveyOptions) -> SurveyEstimates:
    """Add the models' predictions for the nonrespondents to the responses."""
    parsed = Formula.parse(formula)
    response_name, response = frame.evaluate_response(parsed)
    sampled = ~np.isnan(response)
    warnings = _check_census(sampled, response_name, options.census)
    population, domain_names, network_warnings = build_population(frame, parsed, response, ties, options)
    response, names = response[sampled], population.terms
    warnings += network_warnings

    withheld: set[str] = set()
    if not options.census:
        if options.domain is not None:
            population, withheld, domain_warnings = add_domain_terms(
                population, response, options.domain, domain_names
            )
            warnings += domain_warnings
        check_cluster_variance(population)
        used_columns = {
            "id",
            options.domain,
            *parsed.response_columns,
            *parsed.covariates,
            *options.level_columns,
        }
        population, selection_warnings = check_selection(population, frame, response, used_columns)
        warnings += selection_warnings
    extent = None if population.known is None else population.known.extent
    if extent == "ss+sr" and not options.directed and options.model not in ("standard", "multilevel"):
        check_tie_balance(population)

    details: SurveyMetadata = {"estimator": "predictive", "family": population.family}
    if selection := _select_area_effects(population, response, options, warnings):
        message = (
            f"The domains of {options.domain!r} are too small for one intercept each, so they have random "
            "intercepts."
        )
        warnings = [
            replace(each, message=message) if each.code == "domains_pooled" else each for each in warnings
        ]
        details["variance_method"] = options.variance_method if population.family == "gaussian" else "reml"
    else:
        selection = select_models(population, response, options.model)
    chosen, sizes = selection.chosen, population.unit_counts.astype(int).tolist()
    estimates = []
    intervals = _compute_intervals(chosen, population, response, options.level, population.terms != names)
    for group, size, total in zip([None, *domain_names], sizes, intervals, strict=True):
        for quantity, divisor in (("total", 1), ("mean", size)):
            fields: dict[str, Any] = {key: value / divisor for key, value in total.items()}
            fields = {"value": None} if group in withheld else fields
            estimates.append(
                Estimate(quantity=quantity, group=group, method=chosen.model, column=response_name, **fields)
            )
    is_calibrated = extent in ("ss", "ss+sr") and any(fit.model == "cn" for fit in selection.fits)
    return SurveyEstimates(
        estimates=tuple(estimates),
        warnings=(*warnings, *selection.warnings),
        level=options.level,
        population=f"all {population.size:,} people in the table",
        details={
            **describe_options(options),
            **details,
            "binary": is_binary(response),
            "domain_sizes": dict(zip(domain_names, sizes[1:], strict=True)),
            "domain_intercepts": population.terms != names,
        },
        formula=formula,
        model=chosen.model,
        network=extent,
        imputation=options.impute if population.fill else "calibration" if is_calibrated else None,
        size=population.size,
        responses=len(response),
        gain=compute_gain(selection.fits[0].variances[0], chosen.variances[0]),
        parameters=tuple(parameter for fit in selection.fits for parameter in fit.parameters),
        comparison=tuple(_compare_models(selection, population, response, options.level)),
        predictions=pd.DataFrame({"sampled": sampled, "prediction": chosen.predictions}, frame.table.index),
    )


def _select_area_effects(
    population: SurveyPopulation, response: Floats, options: SurveyOptions, warnings: list[Caveat]
) -> ModelSelection | None:
    """Return the small-area model if the domains are the only level, or too small for own intercepts."""
    is_pooled = options.model == "auto" and any(warning.code == "domains_pooled" for warning in warnings)
    if options.domain is None or options.census or options.model not in ("auto", "multilevel"):
        return None
    if options.level_columns != [options.domain] and (options.levels or not is_pooled):
        return None
    known = population.known if options.model == "auto" else None
    is_partial = known is not None and known.extent != "full"
    # Only the averaged models use a partial network, at a cost of people times domains.
    if is_partial and population.size * len(population.unit_counts) <= _MAX_DENSE_CELLS:
        return None
    with suppress(NotEnoughDataError):
        selection = select_area_model(
            population,
            response,
            options.domain,
            use_ties=known is not None and not is_partial,
            restricted=options.variance_method == "reml",
        )
        message = (
            "The partial network was ignored, because there are too many domains. To use it, omit `domain`."
        )
        return replace(
            selection, warnings=selection.warnings + (Caveat("network_ignored", message),) * is_partial
        )
    return None


def _check_census(sampled: Bools, response_name: str, census: bool) -> list[Caveat]:
    if census != sampled.all():
        message = (
            f"`census=True` requires a value of {response_name!r} in every row, but "
            f"{(~sampled).sum():,} are empty."
            if census
            else f"All {len(sampled):,} rows have a value of {response_name!r}, so the population size is "
            "unknown. If they are a sample, pass its `weights`, with any `strata` and `clusters`, or the "
            "population's `size` for a simple random sample, or `domain_totals` for small areas. Or add a "
            "row with an empty response for every other member. If they are the whole population, pass "
            "`census=True`."
        )
        code = "incomplete_census" if census else "respondents_only"
        raise InputError(message, code=code, parameter="census", value=census)
    message = f"The table is a census, so the total of {response_name!r} has no sampling error."
    return [Caveat("census", message)] if census else []


def _compute_intervals(
    fit: Fit, population: SurveyPopulation, response: Floats, level: float, has_intercepts: bool = False
) -> Iterator[dict[str, Any]]:
    """Yield the value, standard error and confidence limits of each total."""
    observed = np.zeros(population.size)
    observed[population.sample] = response
    binary = is_binary(response)
    columns = np.broadcast_arrays(
        fit.totals,
        np.sqrt(fit.variances),
        stdtrit(fit.interval_degrees_of_freedom, (1 + level) / 2),
        0 if binary else fit.skewness,
        population.unit_counts,
        population.unsampled_counts,
        population.compute_totals(observed),
    )
    for value, se, quantile, skewness, size, unsampled, observed_total in np.column_stack(columns).tolist():
        low, high = compute_skewed_limits(value, se, quantile, skewness)
        total = {"value": value, "se": se, "low": low, "high": high}
        bounds = observed_total, observed_total + unsampled
        if (
            fit.family == "binomial"
            and fit.model == "multilevel"
            and not has_intercepts
            and size < population.size
        ):
            yield apply_beta_interval(total, *bounds)
            continue
        count = size - unsampled
        is_constant = has_intercepts and count > 0 and observed_total in (0, count)
        yield apply_wilson_interval(total, size, count, *bounds, is_constant=is_constant) if binary else total


def _compare_models(
    selection: ModelSelection, population: SurveyPopulation, response: Floats, level: float
) -> Iterator[Comparison]:
    for fit, weight in zip(selection.fits, selection.weights, strict=True):
        yield Comparison(
            model=fit.model,
            **next(_compute_intervals(fit, population, response, level)),
            gain=compute_gain(selection.fits[0].variances[0], fit.variances[0]),
            weight=float(weight),
            log_likelihood=fit.log_likelihood,
            bic=compute_bic(fit),
            warnings=fit.warnings,
        )
