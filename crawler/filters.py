"""Filter expressions such as `followers >= 10 and language in (de, fr)`. They are parsed, never executed."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Bools
from adjustedwalk.estimation.errors import InputError

from .io.dates import DATE_TIME_PATTERN, convert_date_serials
from .io.options import format_reading

MAX_LENGTH = 2000
_TOKEN = r"""(?:"[^"]*"|'[^']*'|`[^`]*`|[^\s"'`=!<>(),]+)"""
_CLAUSE = re.compile(
    rf"""\s*(?P<column>{_TOKEN})\s*
    (?: (?P<operator>==?|!=|<=?|>=?|(?<=\s)contains(?=\s))\s*(?P<value>{_TOKEN})
      | (?<=\s)in\s*\((?P<values>\s*{_TOKEN}(?:\s*,\s*{_TOKEN})*)\s*\) )
    (?:\s+(?P<connective>and|or)\s|\s*$)""",
    re.VERBOSE | re.IGNORECASE,
)
_OPERATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([t ]\d\d.*)?)?)?")
_BOOLEANS = {"true": 1.0, "false": 0.0}


class Clause(NamedTuple):
    """One comparison, which holds if it does for any operand. `connective` joins it to the next, if any."""

    column: str
    symbol: str
    operands: list[str]
    connective: str


def evaluate_filter(
    condition: str, get_column: Callable[[str], pd.Series], constants: Mapping[str, str | None] | None = None
) -> Bools:
    """Return the mask of the rows that satisfy `condition`, reading columns by name through `get_column`.

    `and` binds more tightly than `or`, case is ignored, and a missing value fails every comparison. A column
    in `constants` has that text in every row; if all are, the mask has length 1.

    Raises:
        InputError: `condition` is malformed or too long, or an operand does not fit its column's type.
    """
    result, conjunction = np.array([False]), np.array([True])
    for column, symbol, operands, connective in parse_filter(condition):
        if constants and column in constants:
            values: pd.Series = pd.Series([constants[column]], dtype="str", name=column)
        else:
            values = get_column(column)
        conjunction = conjunction & np.any(
            [_compare(values, symbol, operand) for operand in operands], axis=0
        )
        if connective != "and":
            result, conjunction = result | conjunction, np.array([True])
    return result


def parse_filter(condition: str) -> list[Clause]:
    """Return the clauses of `condition`. Raises InputError if it is malformed or too long."""
    if len(condition) > MAX_LENGTH:
        message = f"The condition has {len(condition):,} characters; expected at most {MAX_LENGTH:,}."
        raise InputError(message, code="filter_too_long", value=len(condition))
    clauses, position = [], 0
    while match := _CLAUSE.match(condition, position):
        operands = list(map(_unquote, re.findall(_TOKEN, match["value"] or match["values"])))
        symbol, connective = (match["operator"] or "=").lower(), (match["connective"] or "").lower()
        clauses.append(Clause(_unquote(match["column"]), symbol, operands, connective))
        if not connective:
            return clauses
        position = match.end()
    raise InputError(
        f"Cannot read the condition at {condition[position:]!r}. Write COLUMN, one of = != < <= > >= "
        "contains in, and a value, joined by and/or; quote words that contain spaces.",
        code="invalid_filter",
        value=condition,
    )


def is_date_column(values: pd.Series) -> bool:
    """Return whether every value is text that begins like 2026-03."""
    return bool(values.dropna().astype("str").str.match(r"\d{4}-\d\d").all())


def _unquote(token: str) -> str:
    return token[1:-1] if token[0] in "\"'`" else token


def _compare(values: pd.Series, symbol: str, operand: str) -> Bools:
    key = operand.lower()
    if symbol == "contains":
        mask = values.astype("str").str.lower().str.contains(key, regex=False)
    elif not pd.api.types.is_numeric_dtype(values):
        mask = _compare_text(values, symbol, operand)
    elif "-" in key and _ISO_DATE.fullmatch(key) and (dates := convert_date_serials(values)) is not None:
        mask = _compare_text(dates, symbol, operand)
    else:
        try:
            number = _BOOLEANS[key] if key in _BOOLEANS else float(key)
        except ValueError:
            raise _make_operand_error(values, f"numbers, but {operand!r} is not one", operand) from None
        mask = _OPERATORS[symbol](values.astype(float), number)
    return np.asarray(mask & values.notna(), dtype=bool)


def _compare_text(values: pd.Series, symbol: str, operand: str) -> pd.Series:
    text, key = values.astype("str").str.lower(), operand.lower()
    is_ordering, is_date = symbol[0] in "<>", _ISO_DATE.fullmatch(key)
    if is_ordering or is_date:
        if is_date_column(text):
            if not is_date:
                raise _make_operand_error(values, f"dates, so write {operand!r} as in 2026-03-01", operand)
            # A time within the given day, month or year is neither before nor after it.
            text, key = text.str[: len(key)].str.replace(" ", "t"), key.replace(" ", "t")
        elif text.dropna().str.fullmatch(DATE_TIME_PATTERN).all():
            remedy = f"{format_reading(dates='day-first')} or {format_reading(dates='month-first')}"
            cause = f"ambiguous dates such as {values.dropna().iloc[0]!r}. Read its table again with {remedy}"
            raise _make_operand_error(values, cause, operand)
        elif is_ordering:
            raise _make_operand_error(
                values, f"neither numbers nor dates, so {symbol} does not apply", operand
            )
    mask: pd.Series = _OPERATORS[symbol](text, key)
    return mask


def _make_operand_error(values: pd.Series, cause: str, operand: str) -> InputError:
    return InputError(
        f"The column {values.name!r} holds {cause}.", code="filter_type_mismatch", value=operand
    )
