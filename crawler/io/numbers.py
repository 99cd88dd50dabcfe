"""Infers column types from text: numbers with either decimal mark, booleans, dates and categories."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .categories import merge_category_spellings
from .columns import SAMPLE_ROWS, format_names, get_table_context, matches_all
from .dates import convert_date_serials, is_date_name, normalize_dates
from .missing_codes import check_missing_codes, mask_missing_codes
from .options import format_reading

MISSING_MARKERS = tuple(r"|NA|N/A|n/a|na|#N/A|NaN|nan|NULL|null|None|<NA>|\N|.|-".split("|"))  # noqa: SIM905
"""Missing values in a numeric column. In a text column, only an empty cell is missing."""

_GROUPING_MARKS = " \xa0\u202f'’"
_CURRENCIES = "$€£¥₹"
_MIN_NUMERIC_SHARE = 0.8
# A leading zero, or more digits than a float keeps, denotes a code such as a postcode or an id.
_CODE_PATTERN = r"0[0-9]+|[0-9]{16,}"


def _build_number_pattern(decimal_mark: str) -> str:
    thousands_marks = _GROUPING_MARKS + ("," if decimal_mark == "." else ".")
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands_marks}][0-9]{{3}})+)"
    number = rf"(?:{integer}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    space = f"[{_GROUPING_MARKS}]?"
    amount = rf"(?:[{_CURRENCIES}]{space}{number}|{number}(?:{space}[%{_CURRENCIES}])?)"
    return rf"(?:[-+−]?{amount}|\({amount}\)|{amount}-)"


_PATTERN_BY_MARK = {mark: _build_number_pattern(mark) for mark in ".,"}
_NUMBER_PATTERN = "(?:{}|{})".format(*_PATTERN_BY_MARK.values())
_NUMBER_CHARACTERS = f"0123456789.,eE+-−()%{_GROUPING_MARKS}{_CURRENCIES}"


def is_number(cell: str) -> bool:
    # The pattern is slow to compile, and most cells are words or integers.
    if not cell or cell.strip(_NUMBER_CHARACTERS):
        return False
    return cell.isdecimal() or re.fullmatch(_NUMBER_PATTERN, cell) is not None


def is_numeric_column(cells: pd.Series[str]) -> pd.Series[bool]:
    """Return for each cell whether it is a number with either decimal mark."""
    # Arrow compiles the pattern in each call, which takes as long as Python needs for this many cells.
    if len(cells) <= SAMPLE_ROWS:
        return pd.Series(list(map(is_number, cells.to_numpy(object, na_value=""))), cells.index, bool)
    return cells.str.fullmatch(_NUMBER_PATTERN)


def drop_missing(cells: pd.Series[str]) -> pd.Series[str]:
    is_missing = cells.isin(MISSING_MARKERS)
    return cells[~is_missing] if is_missing.any() else cells


def has_only_numbers(cells: pd.Series[str]) -> bool:
    """Return whether `cells` hold at least one number, and otherwise only missing values."""
    cells = drop_missing(cells)
    return not cells.empty and all(is_numeric_column(rows).all() for rows in (cells.head(SAMPLE_ROWS), cells))


def infer_column_types(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns of a `read_table` result. Pass no id column.

    Numbers and booleans get their dtypes, dates become ISO 8601 text, variant spellings of a category
    are merged, and empty cells become missing. Columns named in the `text` option stay as they are.

    Raises:
        InputError: A numeric column holds a word, an ambiguous decimal mark or a missing-value code.
    """
    result = table.copy(deep=False)
    for name in table.columns:
        result[name] = _convert_column(table, name)
    return result


def _convert_column(table: pd.DataFrame, name: str) -> pd.Series[Any]:
    context, column = get_table_context(table), table[name]
    if not context.options.is_text_column(name) and (values := _parse_values(table, name)) is not None:
        return values
    if (is_empty := column == "").any():
        column = column.mask(is_empty)
    has_only_markers = column.isin(MISSING_MARKERS).sum() == column.count()
    return column if has_only_markers else merge_category_spellings(column, name)


def _parse_values(table: pd.DataFrame, name: str) -> pd.Series[Any] | None:
    """Return a column of numbers, booleans or dates, or None for other text."""
    context, column = get_table_context(table), table[name]
    if (cells := drop_missing(column)).empty:
        return None
    if _is_quantitative(table, name, cells):
        values = parse_numeric_column(table, name)
        check_missing_codes(values, name, context)
        if is_date_name(name) and (dates := convert_date_serials(values)) is not None:
            return dates
        return values.astype("int64") if ((values.abs() < 2**53) & (values % 1 == 0)).all() else values
    if matches_all(cells, "(?i:true|false)"):
        flags = cells.str.lower() == "true"
        return flags if len(cells) == len(column) else flags.astype("boolean").reindex(column.index)
    dates = normalize_dates(cells, context.options.dates)
    return None if dates is None else dates.reindex(column.index)


def _is_quantitative(table: pd.DataFrame, name: str, cells: pd.Series[str]) -> bool:
    """Return whether a column is numeric. In a file, one stray word must not make it categorical."""
    if is_numeric_column(cells.head(SAMPLE_ROWS)).mean() < _MIN_NUMERIC_SHARE:
        return False
    if cells.str.fullmatch(_CODE_PATTERN).any():
        return False
    context, words = get_table_context(table), cells[~is_numeric_column(cells)]
    if context.is_file and 0 < len(words) <= (1 - _MIN_NUMERIC_SHARE) * len(cells):
        raise context.make_error(
            "invalid_number",
            f"{format_names(words.head(1))} in {name!r} is not a number, unlike the other cells",
            f"Correct it, or keep the column as text with {format_reading(text=name)}.",
            row=words.index[0],
        )
    return words.empty


def parse_numeric_column(table: pd.DataFrame, name: Hashable) -> pd.Series[float]:
    """Return the column `name` of a `read_table` result as floats, with NaN for missing values.

    Raises:
        InputError: A cell is not a number, the decimal mark is ambiguous, or currencies are mixed.
    """
    context, cells = get_table_context(table), drop_missing(table[name])
    # Integers, and plain decimals whose leading rows rule out a thousands mark, need no rewriting.
    leading = cells.head(SAMPLE_ROWS)
    has_point = context.options.decimal != "," and _find_required_marks(leading) == ["."]
    if not matches_all(cells, r"-?[0-9]+(?:\.[0-9]+)?" if has_point else "-?[0-9]+"):
        mark = context.options.decimal or _infer_decimal_mark(table, name, cells)
        invalid = cells[~cells.str.fullmatch(_PATTERN_BY_MARK[mark])].head(1)
        if len(invalid):
            detail = f" with {mark!r} as the decimal mark" if is_numeric_column(invalid).all() else ""
            cause = f"{format_names(invalid)} in {name!r} is not a number{detail}"
            raise context.make_error("invalid_number", cause, row=invalid.index[0])
        if len(signs := [sign for sign in _CURRENCIES if cells.str.contains(sign, regex=False).any()]) > 1:
            cause = f"has a column {name!r} that mixes the currencies {format_names(signs)}"
            raise context.make_error("mixed_currencies", cause, "Convert it to one currency.")
        ignored = f"[{_GROUPING_MARKS}{_CURRENCIES}+{',' if mark == '.' else '.'}]"
        cells = cells.str.replace(ignored, "", regex=True).str.replace(",", ".").str.replace("−", "-")
        # Accountants write -5 as (5) or 5-.
        is_negative = cells.str.endswith((")", "-"))
        cells = cells.mask(is_negative, "-" + cells[is_negative].str.strip("()-"))
    values = cells.str.removesuffix("%").astype("float64[pyarrow]").astype(np.float64)
    values = values.mask(cells.str.endswith("%"), values / 100).reindex(table.index)
    return mask_missing_codes(values, str(name), context.options)


def _infer_decimal_mark(table: pd.DataFrame, name: Hashable, cells: pd.Series[str]) -> str:
    """Return the mark that the column requires, or else the other columns. 1,234 alone requires neither."""
    marked = cells[cells.str.contains("[.,]") & is_numeric_column(cells)]
    if marked.empty:
        return "."
    if marks := _find_required_marks(marked):
        return marks[0]
    numeric_columns = filter(has_only_numbers, (column for _, column in table.items()))
    if len(table_marks := {mark for column in numeric_columns for mark in _find_required_marks(column)}) == 1:
        return table_marks.pop()
    # Locales with decimal commas separate cells with semicolons or tabs, and 1.234 may exceed a thousand.
    if table.attrs.get("separator") not in (";", "\t") and not marked.str.contains(",").any():
        return "."
    raise get_table_context(table).make_error(
        "ambiguous_decimal_mark",
        f"{marked.iloc[0]} in {name!r} may have a decimal mark or a thousands mark",
        f"Pass {format_reading(decimal='point')} or {format_reading(decimal='comma')}.",
        row=marked.index[0],
    )


def _find_required_marks(cells: pd.Series[str]) -> list[str]:
    """Return the decimal marks that some cell requires, the more frequent first."""
    fits_point, fits_comma = (cells.str.fullmatch(pattern) for pattern in _PATTERN_BY_MARK.values())
    counts = {".": int((fits_point & ~fits_comma).sum()), ",": int((fits_comma & ~fits_point).sum())}
    return sorted((mark for mark in counts if counts[mark]), key=lambda mark: -counts[mark])
