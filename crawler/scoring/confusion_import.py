"""Reading an external classifier's confusion matrix, and checking its orientation."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.designs.base import SamplingDesign
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.results import Caveat

from ..io.columns import format_names, get_table_origin, normalize_column_name, reject_invalid_rows
from ..io.numbers import is_numeric_column, parse_numeric_column
from ..io.tables import Table, read_table
from ..labelling.groups import describe_unknown_group
from .score_import import ROUNDING_TOLERANCE, is_prediction_name, match_group

MAX_LOG_LIKELIHOOD_RATIO = 2.71
"""z^2 / 2 at the one-sided 1% level, which bounds the false refusals of a random sample's matrix."""
_TOTAL_NAMES = ("total", "all", "sum")
_TRUTH_WORDS = "true|truth|actual|reference|observed|gold"
_REMEDY = "Rows must be the true groups: transpose it if necessary, and write truth in its top left cell."


def read_confusion(
    confusion: Table,
    groups: Sequence[str],
    reading: Mapping[str, str] | None = None,
    predicted_shares: Floats | None = None,
) -> tuple[Floats, tuple[Caveat, ...]]:
    """Return a confusion matrix [true, predicted] in the order of `groups`, and any warning about it.

    The header names the groups, as does one column unless the rows follow the header's order. Counts are
    kept, and rates are normalized by row. A table that names neither axis is checked against
    `predicted_shares`, the share of the population that the classifier assigns to each group.

    Raises:
        InputError: The table is invalid, or has the predictions in its rows.
    """
    column_axis = ""
    if isinstance(confusion, pd.DataFrame) and not isinstance(confusion.index, pd.RangeIndex):
        column_axis = str(confusion.columns.name or "")
        confusion = confusion.rename_axis(str(confusion.index.name or "rows"))
    table = read_table(confusion, {"header": "yes", "footer": "0", **(reading or {})}, roles=())
    rows, columns, name_column = _locate_groups(table, groups)
    table = table.loc[rows]
    row_axis = _infer_row_axis(table, name_column, columns, column_axis, groups)
    if row_axis == "predicted":
        problem = "has the predictions in its rows. Transpose it: rows must be the true groups."
        raise _make_error(table, problem, "confusion_transposed")

    cells = pd.DataFrame({name: parse_numeric_column(table, name) for name in columns})
    reject_invalid_rows(table, ~(cells >= 0).all(axis="columns"), "a cell is empty or negative")
    totals, matrix = cells.sum(axis="columns"), cells.to_numpy()
    reject_invalid_rows(table, totals == 0, "no account of this group was checked")
    is_counts = (matrix % 1 == 0).all() and not any(table[name].str.endswith("%").any() for name in columns)
    tolerance = ROUNDING_TOLERANCE * len(groups)
    is_joint = is_counts or abs(totals.sum() - 1) <= tolerance * len(groups)
    if not is_joint:
        is_unnormalized = ((totals - 1).abs() > tolerance) & ((totals / 100 - 1).abs() > tolerance)
        problem = "the rates do not add up to 1. Rows are the truth, and columns the prediction"
        reject_invalid_rows(table, is_unnormalized, problem)
    warnings: tuple[Caveat, ...] = ()
    # Rates that sum to 1 in each row show their orientation, and a symmetric matrix has none.
    if row_axis is None and is_joint and not np.array_equal(matrix, matrix.T):
        if is_counts and predicted_shares is not None:
            _check_margins(table, matrix, predicted_shares)
        message = f"The confusion matrix names neither axis, so its rows were read as the truth. {_REMEDY}"
        warnings = (Caveat("confusion_orientation", message),)
    return (matrix if is_counts else matrix / matrix.sum(axis=1, keepdims=True)), warnings


def estimate_predicted_shares(design: SamplingDesign, scores: Floats | None) -> Floats | None:
    """Estimate the share of the population for which each group has the highest of `scores`."""
    nodes, weights = design.base_weights.units[0], design.base_weights.weight
    if scores is None or not (is_scored := ~np.isnan(scores[nodes, 0])).any():
        return None
    predicted = scores[nodes[is_scored]].argmax(axis=1)
    totals: Floats = np.bincount(predicted, weights[is_scored], scores.shape[1]).astype(float)
    return totals / totals.sum()


def _check_margins(table: pd.DataFrame, counts: Floats, predicted_shares: Floats) -> None:
    """Reject `counts` if its row totals fit the predicted shares much better than its column totals."""
    shares = np.maximum(predicted_shares, 0.5 / counts.sum())
    row_deviance, column_deviance = (
        totals @ np.log(np.maximum(totals, 0.5) / (counts.sum() * shares))
        for totals in (counts.sum(axis=1), counts.sum(axis=0))
    )
    if column_deviance - row_deviance > MAX_LOG_LIKELIHOOD_RATIO:
        raise _make_error(
            table,
            "names neither axis, and its row totals match the classifier's predictions better than its "
            f"column totals do. R often writes the predictions in rows. {_REMEDY}",
            "confusion_transposed",
        )


def _make_error(table: pd.DataFrame, problem: str, code: str = "invalid_confusion") -> InputError:
    return InputError(f"{get_table_origin(table)} {problem}", code=code, parameter="confusion")


def _locate_groups(table: pd.DataFrame, groups: Sequence[str]) -> tuple[list[int], list[str], str | None]:
    """Return each group's row and column, and the column of row names if there is one."""
    group_columns = [name for name in table.columns if match_group(name, groups)]
    if not group_columns:
        raise _make_error(table, f"needs a header that names the predicted groups: {format_names(groups)}.")
    others = [name for name in table.columns if name not in group_columns]
    name_column = next(
        (name for name in others if any(match_group(cell, groups) for cell in table[name])), None
    )
    numeric = [name for name in others if name != name_column and is_numeric_column(table[name]).all()]
    columns = _match_axis(table, "column", {name: name for name in group_columns + numeric}, groups)
    if name_column is None and (others or len(table) != len(groups)):
        raise _make_error(table, f"needs a column that names each row's true group: {format_names(groups)}.")
    row_names = dict(zip(table.index, table[name_column] if name_column else group_columns, strict=True))
    return _match_axis(table, "row", row_names, groups), columns, name_column


def _match_axis[Key](
    table: pd.DataFrame, axis: str, names: Mapping[Key, str], groups: Sequence[str]
) -> list[Key]:
    """Return the key of each of `groups` among the rows or columns, ignoring totals."""
    key_by_group: dict[str, Key] = {}
    for key, name in names.items():
        group = match_group(name, groups)
        if group is None and normalize_column_name(name) in _TOTAL_NAMES:
            continue
        if group is None or group not in groups:
            raise _make_error(table, f"has an invalid {axis} {key!r}: {describe_unknown_group(name, groups)}")
        if key_by_group.setdefault(group, key) != key:
            raise _make_error(table, f"has a second {axis} for {group!r}.")
    if missing_groups := [group for group in groups if group not in key_by_group]:
        raise _make_error(table, f"has no {axis} for {format_names(missing_groups)}.")
    return [key_by_group[group] for group in groups]


def _infer_row_axis(
    table: pd.DataFrame, name_column: str | None, columns: list[str], column_axis: str, groups: Sequence[str]
) -> Literal["true", "predicted"] | None:
    """Infer what the rows are from the axis names, or from affixes as in pred_other."""

    def has_affix(names: Sequence[str], words: str) -> bool:
        return bool(names) and all(
            re.search(words, normalize_column_name(name).replace(normalize_column_name(group), "", 1))
            for name, group in zip(names, groups, strict=True)
        )

    corner = re.split(r"[/\\]", name_column or "")[0]
    rows = table[name_column].tolist() if name_column else []
    is_truth = re.compile(_TRUTH_WORDS, re.IGNORECASE).search
    if (
        is_prediction_name(corner)
        or is_truth(column_axis)
        or has_affix(rows, "pred")
        or has_affix(columns, _TRUTH_WORDS)
    ):
        return "predicted"
    if (
        is_truth(corner)
        or is_prediction_name(column_axis)
        or has_affix(rows, _TRUTH_WORDS)
        or has_affix(columns, "pred")
    ):
        return "true"
    return None
