"""Finds the column that has a role, such as the id, under its common names, and validates ids."""

import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .options import ReadContext, ReadOptions, format_reading

STANDARD_FIELDS = ("handle", "name", "text", "followers", "following", "url")
"""The profile fields that every platform has, in display order."""
SAMPLE_ROWS = 1_000
"""The number of leading rows from which a table's structure is inferred."""

_ACCOUNT_NOUNS = ("id", "node", "account", "user", "person", "actor", "vertex", "member", "respondent")
_ENDPOINT_STEMS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("source", "destination"),
    ("ego", "alter"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("follower", "followed"),
    ("follower", "followee"),
    ("follower", "following"),
    *((noun + first, noun + second) for noun in _ACCOUNT_NOUNS for first, second in ("12", "ab")),
]
_ENDPOINT_NAMES = [
    (source + noun + suffix, target + noun + suffix)
    for source, target in _ENDPOINT_STEMS
    for noun in ("", "node", "user")
    for suffix in ("", "id")
]
# Normalized names, in order of precedence.
_NAMES_BY_ROLE = {
    "id": ["id", *(noun + "id" for noun in _ACCOUNT_NOUNS), "identifier", "did", *_ACCOUNT_NOUNS],
    "source": [source for source, _ in _ENDPOINT_NAMES],
    "target": [target for _, target in _ENDPOINT_NAMES],
    "weight": ["weight", "weights", "strength"],
    "group": ["group", "label", "answer", "class", "category"],
}
_SPREADSHEET_DIGITS = 15
_MIN_ZEROED_IDS = 5
"""Each unrounded long id ends in zeros with probability at most 0.1."""


def normalize_column_name(name: str) -> str:
    """Return `name` without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def match_column(names: Iterable[str], role: str, options: ReadOptions) -> str | None:
    """Return the element of `names` that has `role`, or None."""
    names = list(names)
    requested: str | None = getattr(options, role, None)
    if requested in names:
        return requested
    name_by_key = {normalize_column_name(name): name for name in reversed(names)}
    keys = (not requested and _NAMES_BY_ROLE.get(role)) or [normalize_column_name(requested or role)]
    name_by_key.pop("", None)
    return next(filter(None, map(name_by_key.get, keys)), None)


def match_endpoint_pairs(names: Iterable[str]) -> list[tuple[str, str]]:
    """Return the pairs in `names` that denote the endpoints of an edge, such as from and to."""
    name_by_key = {normalize_column_name(name): name for name in reversed(list(names))}
    pairs = [pair for pair in _ENDPOINT_NAMES if pair[0] in name_by_key and pair[1] in name_by_key]
    return [(name_by_key[source], name_by_key[target]) for source, target in pairs]


def get_placeholder_name(index: int) -> str:
    """Return the name given to the unnamed column at `index`."""
    return f"column {index + 1}"


def is_row_number_column(cells: pd.Series[str]) -> bool:
    """Return whether `cells` count from 0, as pandas writes them, or from 1, as R does."""
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))


def has_header(table: pd.DataFrame) -> bool:
    return any(name != get_placeholder_name(index) for index, name in enumerate(table.columns))


def get_table_context(table: pd.DataFrame | pd.Series[str]) -> ReadContext:
    context: ReadContext = table.attrs.get("context", ReadContext())
    return context


def get_table_origin(table: pd.DataFrame) -> str:
    """Return the table's name in messages: its path, if it was read from a file."""
    return get_table_context(table).origin


def get_table_options(table: pd.DataFrame) -> ReadOptions:
    return get_table_context(table).options


def find_column(table: pd.DataFrame, role: str) -> str | None:
    """Return the column of a `read_table` result that has `role`, such as "id" or "weight", or None.

    Raises:
        InputError: The `reading` option for `role` matches no column name or position.
    """
    context = get_table_context(table)
    requested: str | None = getattr(context.options, role, None)
    name = match_column(table.columns, role, context.options)
    if name or requested is None:
        return name
    if requested.isdecimal() and 1 <= int(requested) <= table.shape[1]:
        return table.columns[int(requested) - 1]
    cause = f"has no column {requested!r}. It has {format_names(table.columns)}"
    raise context.make_error("missing_column", cause)


def require_column(table: pd.DataFrame, role: str) -> str:
    """Return the column that has `role`, or raise InputError."""
    if name := find_column(table, role):
        return name
    raise get_table_context(table).make_error(
        "missing_column",
        f"has no {role} column among {format_names(table.columns)}",
        f"Name it with {format_reading(**{role: 'COLUMN'})}.",
    )


def parse_id_column(table: pd.DataFrame, name: str) -> pd.Series[str]:
    """Return the column `name` as ids. Raise InputError for an empty, multiline or rounded id."""
    ids = table[name]
    reject_invalid_rows(table, ids == "", f"{name!r} is empty", code="missing_id")
    characters = find_characters(ids, ".\n+")
    rounding_cause = f"the id was rounded as a number. Save the original again with {name!r} as text"
    if not get_table_options(table).is_text_column(name):
        # pandas writes 7 as 7.0 in a column with a missing value, which would split one account into two.
        integer_pattern = r"(0|[1-9][0-9]{0,14})(\.0)?"
        if "." in characters and matches_all(ids, integer_pattern):
            ids = ids.str.removesuffix(".0")
        long_ids = {
            each
            for each in ids.head(SAMPLE_ROWS).tolist()
            if len(each) > _SPREADSHEET_DIGITS and each.isdecimal()
        }
        if len(long_ids) >= _MIN_ZEROED_IDS and not any(
            each[_SPREADSHEET_DIGITS:].strip("0") for each in long_ids
        ):
            cause = (
                f"{rounding_cause} or, if every long id does end in zeros, pass {format_reading(text=name)}"
            )
            reject_invalid_rows(table, ids.isin(long_ids), cause, code="rounded_id")
    if "\n" in characters:
        cause = f"the id in {name!r} spans several lines, as after a stray quotation mark"
        reject_invalid_rows(table, ids.str.contains("\n", regex=False), cause, code="multiline_id")
    if "+" in characters:
        is_rounded = ids.str.fullmatch(r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+")
        reject_invalid_rows(table, is_rounded, rounding_cause, code="rounded_id")
    return ids


def find_characters(column: pd.Series[str], characters: str) -> set[str]:
    """Return those of `characters` that may occur. A buffer scan is far faster than a search per cell."""
    buffers = (chunk.buffers()[-1] for chunk in pa.chunked_array(pa.array(column)).chunks)
    return {char for data in map(bytes, filter(None, buffers)) for char in characters if ord(char) in data}


def matches_all(cells: pd.Series[str], pattern: str) -> bool:
    """Return whether every cell matches `pattern`, failing fast on the leading rows."""
    # pandas would parse the pattern in Python first, which takes longer than matching the leading rows.
    values = pa.array(cells)
    return all(
        pc.all(pc.match_substring_regex(rows, f"^(?:{pattern})$"), min_count=0).as_py()
        for rows in (values[:SAMPLE_ROWS], values)
    )


def reject_invalid_rows(
    table: pd.DataFrame, is_invalid: pd.Series[bool], cause: str, code: str = "invalid_row"
) -> None:
    """Raise InputError with `cause` and `code` for the first row where `is_invalid` is true, if any."""
    if is_invalid.any():
        raise get_table_context(table).make_error(code, cause, row=is_invalid.idxmax())


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Return `names` quoted and truncated for a message."""
    quoted = [repr(name if len(name) <= 60 else name[:60] + "...") for name in map(str, names)]
    omitted_count = len(quoted) - max_count
    return ", ".join(quoted[:max_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
