"""A study's columns, of either kind, as the arguments of cross-tables and descriptives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from adjustedwalk.estimation.arrays import Bools, Floats
from adjustedwalk.estimation.designs.base import SamplingDesign
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.groups.categories import Categories, encode_categories, is_numeric
from adjustedwalk.estimation.groups.cross_table import estimate_cross_table
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.diagnostics import MIN_ACCOUNTS
from adjustedwalk.estimation.groups.estimate import resolve_domain
from adjustedwalk.estimation.labels.conditions import LabelCondition
from adjustedwalk.estimation.labels.labels import LabelVariable
from adjustedwalk.estimation.results import Caveat, Estimates

from .label_columns import LabelColumns
lazy from ..filters import is_date_column

QUARTILES, MEDIAN = (0.25, 0.5, 0.75), (0.5,)


def resolve_categories(
    columns: LabelColumns,
    design: SamplingDesign,
    by: str | None,
    bins: Sequence[float] | None,
    domain: Bools | None,
) -> LabelVariable | Categories | None:
    """Return the categories of the column `by`. Dates are grouped by year, and numbers by `bins`."""
    column = None if by is None else columns.get_column(by)
    if column is None or isinstance(column, LabelVariable):
        if bins is not None:
            raise InputError(
                "`bins` requires a numeric column in `by`.",
                code="invalid_bins",
                parameter="bins",
                value=list(bins),
            )
        return column
    return encode_categories(
        design, str(column.name), truncate_dates(column), resolve_domain(design, domain), bins
    )


def resolve_counts(columns: LabelColumns, weight_by: str | None) -> tuple[str, Floats] | None:
    """Return the name and the values of the numeric column `weight_by`."""
    if weight_by is None:
        return None
    column = columns.get_column(weight_by)
    if isinstance(column, LabelVariable) or not is_numeric(column):
        raise InputError(
            f"The column {column.name!r} is not numeric. `weight_by` takes a count, such as posts.",
            code="invalid_weight_column",
            parameter="weight_by",
            value=weight_by,
        )
    return str(column.name), column.to_numpy(dtype=float, na_value=np.nan)


def omit_small_categories(table: Estimates, column: LabelVariable | pd.Series) -> Estimates:
    """Remove the values of `column` that so few accounts have that they could identify one."""
    if isinstance(column, LabelVariable) or column.dtype != "str":
        return table
    counts = column.value_counts()
    names = {each.at for each in table if 0 < counts.get(each.at, 0) < MIN_ACCOUNTS}
    if not names:
        return table
    warning = Caveat(
        "sparse_categories",
        f"The output omits {len(names)} categories of {column.name!r} with fewer than {MIN_ACCOUNTS} "
        "accounts, and the group shares of any with too few labels. Choose a coarser column.",
    )
    return replace(
        table,
        estimates=tuple(each for each in table if each.at not in names),
        warnings=(*(each for each in table.warnings if each.code != warning.code), warning),
    )


def describe_columns(
    design: SamplingDesign,
    columns: Sequence[LabelVariable | pd.Series],
    variable: LabelVariable | None,
    *,
    rank: Floats | None,
    rank_name: str,
    quantiles: Sequence[float] | None,
    condition: LabelCondition | None,
    known_size: int | None = None,
    tails_by_group: bool = True,
    **arguments: Any,
) -> Estimates:
    """Describe `columns`, or else sizes and degrees: overall, and within each group of `variable`.

    `arguments` are the `domain`, `compare` and `level` of `describe_accounts`.
    """
    grouping = variable or (condition.variables[0] if condition else None)
    aligned = condition.align_variables(grouping) if condition and grouping else None
    results = [
        _describe_label_variable(design, each, variable, condition=condition, **arguments)
        for each in columns
        if isinstance(each, LabelVariable)
    ]
    profiles = {str(each.name): truncate_dates(each) for each in columns if isinstance(each, pd.Series)}
    default_quantiles = QUARTILES if profiles else MEDIAN
    if profiles or not columns:
        result = describe_accounts(
            design,
            grouping.labels if grouping else None,
            grouping.scores if grouping else None,
            columns=profiles,
            degrees=not columns,
            tails_by_group=tails_by_group,
            size=not columns,
            known_size=known_size,
            rank=rank,
            rank_name=rank_name,
            condition=aligned,
            quantiles=list(dict.fromkeys(default_quantiles if quantiles is None else quantiles)),
            **arguments,
        )
        results.insert(0, result)
    groups = aligned.list_selected_groups() if aligned else variable and variable.labels.groups
    # A single group's rows would repeat the overall ones.
    shown_groups = [None, *(groups if variable and groups and len(groups) > 1 else ())]
    return replace(
        results[0],
        estimates=tuple(each for result in results for each in result if each.group in shown_groups),
        warnings=tuple(dict.fromkeys(warning for result in results for warning in result.warnings)),
        details={"diagnostics": results[0].details["diagnostics"]},
    )


def _describe_label_variable(
    design: SamplingDesign,
    column: LabelVariable,
    variable: LabelVariable | None,
    *,
    compare: tuple[str, str] | None,
    **arguments: Any,
) -> Estimates:
    """Return the `category_share` of each group of `column`, overall and within each group of `variable`."""
    if variable is None or variable.name == column.name:
        result = estimate_cross_table(design, column, **arguments)
        rows = (
            replace(each, quantity="category_share", group=None, column=column.name, at=each.group)
            for each in result
        )
    else:
        result = estimate_cross_table(design, variable, column, compare=compare, **arguments)
        rows = (each for each in result if each.quantity.startswith("category_share"))
    return replace(result, estimates=tuple(rows))


def truncate_dates(values: pd.Series) -> pd.Series:
    """Truncate dates to years, or to months if all are in one year. Other values are unchanged."""
    if values.dtype != "str" or not is_date_column(values):
        return values
    years = values.str[:4]
    return years if years.nunique() > 1 else values.str[:7]
