"""The response and the population that a table and a formula describe."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import InputError
from ..inference.proportions import is_binary
from ..regression.formula import Formula
from ..regression.least_squares import check_estimable
from ..regression.model_frame import ModelFrame, coerce_numbers
from ..results import Caveat
from .domains import encode_domains
from .networks import attach_network
from .options import SurveyOptions
from .population import SurveyPopulation

_BINARY_ANSWERS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}


def encode_binary_answers(frame: ModelFrame, name: str) -> ModelFrame:
    """Return `frame` with a text column of Yes and No as 1 and 0. Any other column is unchanged."""
    column = frame.get_column(name)
    if column.dtype.kind in "biuf":
        return frame
    codes, answers = pd.factorize(column)
    values = np.array(
        [*(_BINARY_ANSWERS.get(str(each).strip().casefold(), np.nan) for each in answers), np.nan]
    )
    values, is_answered = values[codes], codes >= 0
    if np.isnan(values[is_answered]).sum() >= is_answered.sum() / 2:
        return frame
    frame.reject_rows(
        np.isnan(values) & is_answered,
        "invalid_answer",
        lambda row: (
            f"{str(column.iloc[row])[:60]!r} in {name!r} is neither Yes nor No. Recode it or leave it empty."
        ),
    )
    return replace(frame, table=frame.table.assign(**{name: values}))


def reject_categorical_response(frame: ModelFrame, formula: Formula) -> None:
    """Refuse a response column of text without any number, and name the formula for a proportion."""
    if formula.response is None or not formula.response.is_column:
        return
    answers = frame.get_column(name := formula.response_columns[0]).dropna()
    if len(answers) and answers.dtype.kind not in "biuf" and np.isnan(coerce_numbers(answers)).all():
        raise InputError(
            f"The response {name!r} has categories, not numbers or Yes and No. For one category's count and "
            f"proportion, write the response as I({formula.response.text} == {str(answers.iloc[0])[:60]!r}).",
            code="invalid_number",
            parameter="formula",
            value=name,
        )


def resolve_family(options: SurveyOptions, response_name: str, response: Floats) -> str:
    """Return the requested family or, by default, binomial for a 0/1 response if the model has that form."""
    linear_only = [
        *([f"`model={options.model!r}`"] if options.model in ("ar", "nd") else []),
        *(["`impute`"] if options.impute != "auto" else []),
        *(["`domain_totals`"] if options.has_domain_totals else []),
    ]
    if options.family == "binomial" and not is_binary(response):
        example = response[~np.isin(response, (0, 1))][0]
        message = (
            f'`family="binomial"` requires 0 and 1, or Yes and No, but {response_name!r} has {example:g}.'
        )
        raise InputError(message, code="response_not_binary", parameter="family", value=options.family)
    if options.family == "binomial" and linear_only:
        message = (
            f"{linear_only[0]} requires a linear model. Omit `family`; the interval still stays within 0 "
            "and 1."
        )
        raise InputError(message, code="conflicting_options", parameter="family", value=options.family)
    return options.family or ("binomial" if is_binary(response) and not linear_only else "gaussian")


def build_population(
    frame: ModelFrame, formula: Formula, response: Floats, ties: Any, options: SurveyOptions
) -> tuple[SurveyPopulation, list[str], list[Caveat]]:
    """Return the population, its domains' names and warnings. `response` is NaN for nonrespondents."""
    assert formula.response is not None
    sampled, response_name = ~np.isnan(response), formula.response.text
    design, names = frame.build_design(formula, sampled)
    check_estimable(design[sampled], names, response[sampled], response_name)
    domain, domain_names = (None, []) if options.domain is None else encode_domains(frame, options.domain)
    population = SurveyPopulation(
        design=design,
        names=names,
        sample=np.flatnonzero(sampled),
        levels=_encode_levels(frame, options.level_columns, sampled),
        domain=domain,
        family=resolve_family(options, response_name, response[sampled]),
    )
    if ties is None:
        return population, domain_names, []
    population, warnings = attach_network(population, frame, ties, options)
    return population, domain_names, warnings


def _encode_levels(frame: ModelFrame, columns: list[str], sampled: Bools) -> tuple[tuple[str, Ints], ...]:
    """Return nested unit codes, so that district 1 of one ward differs from district 1 of another."""
    levels: list[tuple[str, Ints]] = []
    units, sampled_count = np.zeros(len(sampled), dtype=np.intp), 1
    for name in columns:
        codes, categories = frame.encode_categories(name)
        units = pd.factorize(units * len(categories) + codes, sort=True)[0]
        previous_count, sampled_count = sampled_count, len(np.unique(units[sampled]))
        if sampled_count in (previous_count, sampled.sum()):
            message = (
                f"{name!r} does not divide the respondents{' any further' if levels else ''}. "
                "`levels` must run "
                "from largest to smallest, with two sampled units within some larger unit."
                if sampled_count == previous_count
                else f"No two respondents share a unit of {name!r}. Remove it from `levels`."
            )
            raise InputError(message, code="invalid_levels", parameter="levels", value=name)
        levels.append((name, units))
    return tuple(levels)
