"""Reading an external classifier's scores."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import InputError

from ..io.columns import (
    find_column,
    format_names,
    get_placeholder_name,
    get_table_options,
    get_table_origin,
    normalize_column_name,
    reject_invalid_rows,
)
from ..io.numbers import is_numeric_column, parse_numeric_column
from ..io.tables import Table
from ..labelling.groups import index_group_names, normalize_name, validate_groups
from ..labelling.keys import find_accounts, read_account_table
from ..labelling.sheet_import import resolve_group_names

ROUNDING_TOLERANCE = 0.0051
"""The maximum rounding error of a probability with two decimals."""
_AFFIX = r"(?:p|pr|prob|proba|probability|score|pred|predicted|true|actual)"
_AFFIXED_NAME = re.compile(rf"^\.?{_AFFIX}[\s_.:(]+(.+?)\)?$|^(.+?)[\s_.]+{_AFFIX}$", re.IGNORECASE)
_PRED = r"pred(?:icted|ictions?)?"
_PREDICTION_NAME = re.compile(
    rf"(?:y|group|label|class)?{_PRED}|{_PRED}(?:y|group|label|class|category)|yhat"
)


def read_scores(
    scores: Table, ids: Sequence[str], groups: Sequence[str], reading: Mapping[str, str] | None = None
) -> Floats:
    """Return probabilities of shape (ids, groups), with NaN rows for accounts that the table omits.

    Beside `id` or `key`, the table has a probability column for each group, or for one of two groups, or a
    column of predicted groups. Unknown ids are ignored.

    Raises:
        InputError: The columns or probabilities are invalid, rows conflict, or no id matches.
    """
    table = read_account_table(scores, reading)
    serials = find_accounts(table, ids).to_numpy()
    values = _parse_probabilities(table, groups)
    is_scored = (serials >= 0) & ~np.isnan(values).any(axis=1)
    if not is_scored.any():
        raise _make_error(table, "scores no account of this study. Check its ids.", "no_matching_accounts")
    serials, values, rows = serials[is_scored], values[is_scored], table.index[is_scored]
    probabilities = np.full((len(ids), len(groups)), np.nan)
    probabilities[serials] = values
    if (is_conflict := (probabilities[serials] != values).any(axis=1)).any():
        first, *_, last = rows[serials == serials[is_conflict.argmax()]]
        raise _make_error(
            table, f"scores one account differently in rows {first} and {last}.", "conflicting_rows"
        )
    return probabilities


def infer_score_groups(scores: Table, reading: Mapping[str, str] | None = None) -> tuple[str, ...]:
    """Return the groups that a table of scores names, for a variable that has none yet."""
    table = read_account_table(scores, reading)
    fields = table.drop(columns=[name for role in ("key", "id") if (name := find_column(table, role))])
    numeric_columns = [
        name
        for index, name in enumerate(fields.columns)
        if name != get_placeholder_name(index) and is_numeric_column(fields[name]).any()
    ]
    prediction_column = _find_prediction_column(table)
    if prediction_column and (len(numeric_columns) < 2 or get_table_options(table).group):
        spellings = {normalize_name(name): name for name in sorted(table[prediction_column].unique()) if name}
        groups = sorted(spellings.values(), key=normalize_name)
    else:
        groups = [_strip_affix(name) for name in numeric_columns if name != prediction_column]
    if len(groups) < 2:
        raise _make_error(
            table,
            f"names {len(groups)} of at least 2 groups, and the study has none yet. Give it "
            "a column for each group, or first pass `groups` to `Study.draw_labels()`.",
            "too_few_groups",
        )
    return validate_groups(groups)


def match_group(name: str, groups: Sequence[str]) -> str | None:
    """Return the group that `name` denotes, with or without an affix such as p_."""
    group_by_name = index_group_names(groups)
    return group_by_name.get(normalize_name(name)) or group_by_name.get(normalize_name(_strip_affix(name)))


def is_prediction_name(name: str) -> bool:
    """Return whether a column name such as y_pred denotes predicted groups."""
    return bool(_PREDICTION_NAME.fullmatch(normalize_column_name(name)))


def _strip_affix(name: str) -> str:
    match = _AFFIXED_NAME.match(name)
    return match[1] or match[2] if match else name


def _make_error(table: pd.DataFrame, problem: str, code: str) -> InputError:
    return InputError(f"{get_table_origin(table)} {problem}", code=code, parameter="scores")


def _find_prediction_column(table: pd.DataFrame) -> str | None:
    # A name such as y_pred takes precedence over `label`, which may hold the true groups.
    column = next(filter(is_prediction_name, table.columns), None)
    return column if column and not get_table_options(table).group else find_column(table, "group")


def _parse_probabilities(table: pd.DataFrame, groups: Sequence[str]) -> Floats:
    group_by_column = {name: group for name in table.columns if (group := match_group(name, groups))}
    if len(set(group_by_column.values())) < len(group_by_column):
        problem = f"has two columns for one group, among {format_names(group_by_column)}."
        raise _make_error(table, problem, "duplicate_column")
    prediction_column = _find_prediction_column(table)
    if prediction_column and (not group_by_column or get_table_options(table).group):
        cells = table[prediction_column]
        predicted = resolve_group_names(cells[cells != ""], groups, get_table_origin(table)).reindex(
            table.index
        )
        indicators = np.column_stack([predicted == group for group in groups])
        return np.where(indicators.any(axis=1, keepdims=True), indicators, np.nan)

    missing_groups = [group for group in groups if group not in group_by_column.values()]
    if missing_groups and not (len(groups) == 2 and len(missing_groups) == 1):
        raise _make_error(
            table,
            f"has no column for {format_names(missing_groups)} among {format_names(table.columns)}. Name "
            "each probability column after its group, or select a column of predicted groups with "
            '`reading={"group": "COLUMN"}`.',
            "missing_column",
        )
    values = pd.DataFrame(
        {group: parse_numeric_column(table, name) for name, group in group_by_column.items()}
    )
    is_out_of_range = ((values < 0) | (values > 1)).any(axis="columns")
    reject_invalid_rows(table, is_out_of_range, "a probability is not between 0 and 1")
    is_incomplete = values.notna().any(axis="columns") & values.isna().any(axis="columns")
    reject_invalid_rows(table, is_incomplete, "a probability is missing")
    if missing_groups:
        values[missing_groups[0]] = (1 - values.sum(axis="columns", skipna=False)).clip(lower=0)
    totals = values.sum(axis="columns", skipna=False)
    is_unnormalized = (totals - 1).abs() > ROUNDING_TOLERANCE * values.shape[1]
    reject_invalid_rows(table, is_unnormalized, "the probabilities do not add up to 1")
    return values[list(groups)].div(totals, axis="index").to_numpy()
