"""Removes rows that describe the data: units, question texts and totals."""

import math
import re
from collections.abc import Sequence

import pandas as pd

from adjustedwalk.estimation.errors import InputError

from .columns import SAMPLE_ROWS, format_names, get_table_context, match_column, normalize_column_name
from .numbers import (
    MISSING_MARKERS,
    drop_missing,
    has_only_numbers,
    is_number,
    is_numeric_column,
    parse_numeric_column,
)
from .options import format_reading

_TOTAL_PATTERN = r"(?i)((grand|sub)[ -]?)?(totals?|sum)( .*|:)?"
_SUMMARY_PATTERN = (
    rf"{_TOTAL_PATTERN}|(average|mean|overall|all|gesamt|summe|totale|totaal|итого|合計|合计|总计):?"
)
_MAX_SUMMARY_ROWS = 3
_MIN_SUM_ROWS = 10
"""With fewer non-zero values, the last may equal the sum of the others by chance."""


def drop_subheader_rows(table: pd.DataFrame, roles: Sequence[str]) -> pd.DataFrame:
    """Drop Qualtrics' extra header rows, or one row of units or column labels."""
    for index, cells in enumerate(table.head(2).to_numpy().tolist()):
        if any(cell.startswith('{"ImportId"') for cell in cells):
            return table.iloc[index + 1 :]
    if len(table) < 2 or is_numeric_column(first_row := table.iloc[0]).any():
        return table
    options, sample = get_table_context(table).options, table.iloc[1:SAMPLE_ROWS]
    id_names = [match_column(table.columns, name, options) for role in roles for name in role.split("|")]
    id_cells = first_row[list(filter(None, id_names)) or [table.columns[0]]]
    # A row of data has an id, and does not repeat a column's name as Qualtrics' "Response ID" does.
    if id_cells.str.fullmatch(r"-?|\(.*\)|\[.*\]").all():
        labels = first_row[first_row != ""]
    elif any(
        normalize_column_name(cell) == normalize_column_name(str(name)) for name, cell in first_row.items()
    ):
        labels = drop_missing(first_row)
    else:
        return table
    return table.iloc[1:] if any(has_only_numbers(sample[name]) for name in labels.index) else table


def drop_summary_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Drop leading and trailing rows that are labelled as, and equal, the totals or means of the rest.

    Raises:
        InputError: The last row may be a footer or data, and the `footer` option is not set.
    """
    context = get_table_context(table)
    if context.options.footer is not None or len(table) < 2:
        return table
    outer_rows = {table.index[0], *table.index[-_MAX_SUMMARY_ROWS:]}
    if labelled := [row for row in outer_rows if re.fullmatch(_SUMMARY_PATTERN, _get_label(table, row))]:
        table = table.drop(index=[row for row in labelled if _is_summary(table, row, labelled)])
    if len(table) < 2:
        return table
    last_row, cells = table.index[-1], [cell for cell in table.iloc[-1] if cell]
    label = _get_label(table, last_row)
    is_footer = re.fullmatch(_TOTAL_PATTERN, label) or (
        label and len(table) > _MIN_SUM_ROWS and _is_summary(table, last_row, [last_row], only_sums=True)
    )
    if context.is_file and cells:
        is_note = cells == [table.iloc[-1, 0]] and count_filled_cells(table.iloc[:-1]).min() > 2
        is_footer = bool(is_footer or is_note or re.fullmatch(_TOTAL_PATTERN, cells[0]))
    if is_footer:
        raise context.make_error(
            "ambiguous_footer",
            f"{format_names(cells[:1])} looks like a total, a note or a truncated row",
            f"Pass {format_reading(footer=1)} to drop it, or {format_reading(footer=0)} to keep it.",
            row=last_row,
        )
    return table


def count_filled_cells(grid: pd.DataFrame) -> pd.Series[int]:
    """Return the number of non-empty cells in each leading row."""
    return (grid.head(SAMPLE_ROWS) != "").sum(axis="columns")


def _get_label(table: pd.DataFrame, row: int) -> str:
    """Return the only text in a row that otherwise holds numbers, or "" for any other row."""
    cells = [cell for _, column in table.items() if (cell := column.at[row]) not in MISSING_MARKERS]
    words = [cell for cell in cells if not is_number(cell)]
    return words[0] if len(words) == 1 < len(cells) else ""


def _is_summary(table: pd.DataFrame, row: int, excluded_rows: list[int], only_sums: bool = False) -> bool:
    """Return whether each number in `row` is the sum, mean or count of its column, up to rounding."""
    cells, is_data = table.loc[row:row].iloc[0], ~table.index.isin(excluded_rows)
    for name in table.columns[is_numeric_column(cells)]:
        try:
            values = parse_numeric_column(table, name) if has_only_numbers(table[name]) else None
        except InputError:
            return False
        expected: list[float] = [] if only_sums else [len(drop_missing(table[name][is_data]))]
        if values is None:
            if cells[name] not in map(str, expected):
                return False
            continue
        data = values[is_data].dropna()
        if len(data) < 2 or (only_sums and (data != 0).sum() < _MIN_SUM_ROWS):
            return False
        expected += [data.sum()] if only_sums else [data.sum(), data.mean()]
        decimals = re.search(r"[.,]([0-9]+)", cells[name])
        tolerance = 0 if only_sums else 0.5 * 10.0 ** -len(decimals[1] if decimals else "")
        if not any(math.isclose(values[row], value, rel_tol=1e-6, abs_tol=tolerance) for value in expected):
            return False
    return True
