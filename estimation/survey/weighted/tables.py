"""Design-based survey estimation from a table of respondents, or of everyone, and its design columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Ints
from ...errors import InputError, NotEnoughDataError
from ...inference.proportions import is_binary
from ...messages import format_count
from ...regression.formula import Formula
from ...regression.least_squares import check_estimable
from ...regression.model_frame import ModelFrame
from ...results import Caveat, Estimate
from ..design_based import AuxiliaryTotals
from ..domains import encode_domains
from ..inputs import build_population, resolve_family
from ..options import SurveyOptions
from ..results import Comparison, Parameter, SurveyEstimates, SurveyMetadata, compute_gain, describe_options
from .estimators import CalibratedEstimator, WeightedRegression
from .sample import (
    ComplexSample,
    build_sample,
    count_population_units,
    encode_units,
    parse_weights,
    select_frame_rows,
)
from .variance import DomainEstimates, DomainVariance
lazy from .assisted import fit_assisted_models

type _Fields = dict[str, list[dict[str, Any]]]
"""By quantity, the fields of the population's estimate, then of each domain's."""


@dataclass(frozen=True, kw_only=True, eq=False)
class _WeightedTable:
    frame: ModelFrame
    formula: str
    options: SurveyOptions
    response_name: str
    response: Floats
    """By row, NaN unless the row has a response and a positive weight."""
    sample: ComplexSample
    """The design of the rows with a `response`."""
    lists_everyone: bool
    has_population_correction: bool
    missing_count: int
    """The number of sampled rows without a response."""

    @property
    def responded(self) -> Bools:
        return ~np.isnan(self.response)


def estimate_weighted(frame: ModelFrame, formula: str, ties: Any, options: SurveyOptions) -> SurveyEstimates:
    """Estimate totals and means under the design in `options`, assisted by a model if everyone is listed."""
    if options.census:
        message = "`census` does not apply to a weighted sample. Omit it, or the design's columns and `size`."
        raise InputError(message, code="conflicting_options", parameter="census")
    auxiliary = AuxiliaryTotals(size=options.size, means=options.means, totals=options.totals)
    table = _read_design(frame, formula, ties is not None, options)
    if options.size is not None and options.size < table.responded.sum():
        message = f"`size` is {options.size:,}, but the table has {table.responded.sum():,} responses."
        raise InputError(message, code="out_of_range", parameter="size", value=options.size)
    needs_everyone = ties is not None or options.levels or options.model not in ("auto", "standard")
    if not table.lists_everyone and needs_everyone:
        raise InputError(
            "`edges`, `levels` and their models require a row for every population member, but the table "
            "holds only the sample. Add the others with an empty response or, for small areas, pass "
            "`domain_totals`.",
            code="respondents_only",
            parameter="edges" if ties is not None else "levels" if options.levels else "model",
        )
    if not table.lists_everyone or not (needs_everyone or Formula.parse(formula).covariates):
        return _estimate_directly(table, auxiliary)
    if auxiliary.known_means:
        message = (
            "The table lists everyone, so it determines the covariates' totals. Omit `means` and `totals`."
        )
        raise InputError(message, code="conflicting_options", parameter="totals")
    return _estimate_with_model(table, ties)


def _read_design(frame: ModelFrame, formula: str, has_ties: bool, options: SurveyOptions) -> _WeightedTable:
    response_name, response = frame.evaluate_response(Formula.parse(formula))
    columns, responded, row_count = options.design, ~np.isnan(response), len(response)
    weights = None if columns.weights is None else parse_weights(frame, columns.weights, responded)

    def build_subsample(rows: Bools, unit_counts: list[Floats] | None = None) -> ComplexSample:
        counts = unit_counts and [each[rows] for each in unit_counts]
        return build_sample(
            select_frame_rows(frame, rows), columns, None if weights is None else weights[rows], counts
        )

    if responded.all() or options.size is not None:
        lists_everyone = not responded.all() and options.size == row_count
    elif has_ties or (weights is None and not columns.fpc):
        if not has_ties and responded.mean() >= 0.5:
            raise InputError(
                f"{responded.sum():,} of the {row_count:,} rows have a response, so the table may be the "
                f"sample or the population. If it lists everyone, pass `size={row_count}`. Otherwise pass "
                "`weights`, or remove the rows without a response.",
                code="ambiguous_table",
                parameter="size",
            )
        lists_everyone = True
    else:
        # Weights sum to about the population's size. Cluster sizes can put the sum off by a factor of 3.
        weight_sum = (build_subsample(responded).weights if weights is None else weights[responded]).sum()
        lists_everyone = bool(weight_sum < row_count * (3 if responded.mean() < 0.5 else 1.05))
        if weights is not None and not np.isnan(weights).any():
            lists_everyone &= bool(weights.mean() > 1.05)
    if columns.strata and not (lists_everyone or columns.weights or columns.fpc):
        message = (
            f"The sampling rates of the strata in {columns.strata!r} are unknown. Pass `weights` or `fpc`."
        )
        raise InputError(message, code="missing_weight", parameter="weights")
    sampled = responded.copy()
    if weights is not None and not (lists_everyone and (weights > 0).all()):
        sampled |= weights > 0 if lists_everyone else ~np.isnan(weights)
    elif not lists_everyone and columns.names:
        sampled[:] = True
    unit_counts = None
    if weights is None and not columns.fpc and lists_everyone:
        unit_counts = count_population_units(frame, columns)
    elif not columns.names and options.size is not None:
        unit_counts = [np.full(row_count, float(max(options.size, row_count)))]
    sample = build_subsample(sampled, unit_counts)
    missing_count = int((~responded[sampled] & (sample.weights > 0)).sum())
    responded[sampled] &= sample.weights > 0
    return _WeightedTable(
        frame=frame,
        formula=formula,
        options=options,
        response_name=response_name,
        response=np.where(responded, response, np.nan),
        sample=sample.select_rows(responded[sampled]),
        lists_everyone=bool(lists_everyone),
        has_population_correction=bool(columns.fpc or unit_counts),
        missing_count=missing_count,
    )


def _estimate_directly(table: _WeightedTable, auxiliary: AuxiliaryTotals) -> SurveyEstimates:
    options, responded, weights = table.options, table.responded, table.sample.weights
    response, frame = table.response[responded], select_frame_rows(table.frame, responded)
    formula = Formula.parse(table.formula)
    matrix, names = frame.build_design(formula)
    check_estimable(matrix, names, response, table.response_name)
    family, size, warnings = resolve_family(options, table.response_name, response), auxiliary.size, []
    # Weights that sum to the number of rows, or to less, are relative and do not give the population's size.
    has_scale = bool(options.design.fpc or weights.mean() > 1.05)
    if table.lists_everyone and (
        not has_scale or (options.design.weights is None and not options.design.fpc)
    ):
        size = len(table.response)
    known_means = auxiliary.known_means
    known = auxiliary.select_columns(frame, formula, matrix, names), np.array([*known_means.values()])
    estimator = CalibratedEstimator(weights, size, known)
    variances, domain_names = [DomainVariance(table.sample)], list[str]()
    if options.domain is not None:
        codes, domain_names = encode_domains(table.frame if table.lists_everyone else frame, options.domain)
        variances.append(
            DomainVariance(
                table.sample, codes[responded] if table.lists_everyone else codes, len(domain_names)
            )
        )

    fields: _Fields = {"total": [], "mean": []}
    for variance in variances:
        means = estimator.estimate_means(variance, response)
        fields["mean"] += _iterate_fields(table, means, np.ones(variance.domain_count))
        if size is not None and variance is variances[0]:
            fields["total"] += _iterate_fields(table, means, np.array([size]))
        else:
            fields["total"] += estimator.estimate_totals(variance, response).iterate_fields(options.level)
    if is_binary(response):
        _bound_counts(fields, np.concatenate([each.sum_by_domain(estimator.weights) for each in variances]))
    if size is None and not has_scale:
        del fields["total"]
        cause = (
            "The weights are relative"
            if options.design.weights
            else "Without `weights`, all rows count equally"
        )
        warnings.append(Caveat("size_unknown", f"{cause}, so there is no total. For one, pass `size`."))
    if (negative_count := int((estimator.weights < 0).sum())) > 0:
        message = (
            f"Calibration made {format_count(negative_count, 'weight')} negative. Check the known figures."
        )
        warnings.append(Caveat("negative_weights", message))
    parameters: tuple[Parameter, ...] = ()
    predictions = np.full(len(responded), fields["mean"][0]["value"] if table.lists_everyone else np.nan)
    try:
        regression = WeightedRegression(matrix, names, response, weights, family)
        parameters = tuple(regression.iterate_parameters("standard", variances[0]))
    except NotEnoughDataError as error:
        warnings.append(Caveat("model_left_out", f"The coefficients are omitted. {error}"))
    population = (
        f"all {size:,} members"
        if size
        else "the members that the sample represents"
        + f" who have a value of {table.response_name!r}" * bool(table.missing_count)
        + f", an estimated {weights.sum():,.0f}" * has_scale
    )
    first = next(iter(fields.values()))[0]
    return _build_result(
        table,
        fields,
        variances[-1],
        domain_names,
        predictions,
        warnings,
        {
            "estimator": "calibrated" if known_means or size else "weighted",
            "known_means": known_means,
            "family": family,
        },
        population=population,
        model="standard",
        network=None,
        imputation=None,
        size=size,
        gain=None,
        parameters=parameters,
        comparison=(Comparison(model="standard", **_require_interval(first), gain=None, weight=1.0),),
    )


def _estimate_with_model(table: _WeightedTable, ties: Any) -> SurveyEstimates:
    options, response = table.options, table.response[table.responded]
    population, domain_names, warnings = build_population(
        table.frame, Formula.parse(table.formula), table.response, ties, options
    )
    variance, clusters = DomainVariance(table.sample), _encode_clusters(table)
    chosen, fits, model_warnings = fit_assisted_models(
        population, response, variance, clusters, options.model
    )

    def compute_fields(means: DomainEstimates, sizes: Floats) -> _Fields:
        return {
            "total": list(_iterate_fields(table, means, sizes)),
            "mean": list(_iterate_fields(table, means, np.ones(len(sizes)))),
        }

    sizes = population.unit_counts
    fields = compute_fields(chosen.mean, sizes[:1])
    if population.domain is not None:
        variance = DomainVariance(table.sample, population.domain[population.sample], len(domain_names))
        means = chosen.estimate_domain_means(variance, population.domain, population.sample)
        fields = {key: fields[key] + rows for key, rows in compute_fields(means, sizes[1:]).items()}
    comparison = tuple(
        Comparison(
            model=fit.model,
            **_require_interval(compute_fields(fit.mean, sizes[:1])["total"][0]),
            gain=compute_gain(fits[0].mean.variances[0], fit.mean.variances[0]),
            weight=float(fit is chosen),
            bic=fit.bic,
        )
        for fit in fits
    )
    return _build_result(
        table,
        fields,
        variance,
        domain_names,
        chosen.fitted,
        warnings + model_warnings,
        {"estimator": "assisted", "family": population.family},
        population=f"all {population.size:,} people in the table",
        model=chosen.model,
        network=population.known and population.known.extent,
        imputation=options.impute if population.fill else "calibration" if chosen.working.control else None,
        size=population.size,
        gain=comparison[fits.index(chosen)].gain,
        parameters=tuple(parameter for fit in fits for parameter in fit.parameters),
        comparison=comparison,
    )


def _encode_clusters(table: _WeightedTable) -> Ints | None:
    """Return everyone's first-stage unit, or None if the table has it for the sample only."""
    columns = replace(table.options.design, clusters=table.options.design.clusters[:1])
    if not columns.clusters:
        return np.arange(len(table.response))
    is_complete = all(
        table.frame.get_column(name).notna().all()
        for name in filter(None, [columns.strata, *columns.clusters])
    )
    return encode_units(table.frame, columns)[1] if is_complete else None


def _iterate_fields(table: _WeightedTable, means: DomainEstimates, sizes: Floats) -> Iterator[dict[str, Any]]:
    maxima = sizes if is_binary(table.response[table.responded]) else None
    return means.scale_values(sizes).iterate_fields(table.options.level, maxima)


def _bound_counts(fields: _Fields, sizes: Floats) -> None:
    """Keep the counts' limits above zero, and at least as wide as their proportions' limits times `sizes`."""
    for total, mean, size in zip(fields["total"], fields["mean"], sizes.tolist(), strict=True):
        if "se" in total:
            total["low"] = max(min(total["low"], mean["low"] * size), 0)
            total["high"] = max(total["high"], mean["high"] * size)


def _require_interval(fields: dict[str, Any]) -> dict[str, Any]:
    if "se" not in fields:
        message = "All responses come from one sampled unit, and a variance needs two."
        raise NotEnoughDataError(message, code="single_cluster_per_stratum", parameter="clusters")
    return fields


def _build_result(
    table: _WeightedTable,
    fields: _Fields,
    variance: DomainVariance,
    domain_names: list[str],
    predictions: Floats,
    warnings: list[Caveat],
    details: SurveyMetadata,
    **attributes: Any,
) -> SurveyEstimates:
    responded, stage = table.responded, table.sample.stages[0]
    estimates = tuple(
        Estimate(
            quantity=quantity,
            group=group,
            method=attributes["model"],
            column=table.response_name,
            **rows[index],
        )
        for index, group in enumerate([None, *domain_names])
        for quantity, rows in fields.items()
    )
    if table.missing_count:
        remedy = (
            "The others' weights were raised to represent them."
            if attributes["size"]
            else "The estimates exclude the members that they represent. To include those, pass `size`."
        )
        message = (
            f"{table.response_name!r} is empty in {format_count(table.missing_count, 'sampled row')}. "
            f"{remedy}"
        )
        warnings.append(Caveat("missing_responses", message))
    if count := sum("se" not in row for row in fields["mean"]):
        message = (
            f"There is no interval for {format_count(count, 'domain')} with responses from fewer than two "
            "sampled units. Merge them or, for model-based estimates, pass `domain_totals`."
        )
        warnings.append(Caveat("domain_without_responses", message))
    counts = np.bincount(variance.domains, minlength=variance.domain_count).tolist()
    return SurveyEstimates(
        estimates=estimates,
        warnings=tuple(warnings),
        level=table.options.level,
        details={
            **describe_options(table.options),
            **details,
            "binary": is_binary(table.response[responded]),
            "domain_responses": dict(zip(domain_names, counts, strict=False)),
            "has_population_correction": table.has_population_correction,
            "stratum_count": len(stage.counts),
            "first_stage_unit_count": len(stage.strata),
        },
        formula=table.formula,
        responses=int(responded.sum()),
        predictions=pd.DataFrame(
            {"sampled": responded, "prediction": np.where(responded, table.response, predictions)},
            table.frame.table.index,
        ),
        **attributes,
    )
