"""Matches the rows of a labelling sheet or score table to accounts, by key or id."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Ints

from ..io.columns import find_column, format_names, get_table_context, has_header, parse_id_column
from ..io.options import format_reading
from ..io.tables import Table, read_table
from ..placeholder import is_placeholder, make_placeholder

UNKNOWN = -1
FORGOTTEN = -2
_KEY_DIGITS = 12


def compute_sheet_key(account_id: str) -> str:
    """Return a short digest of an id, prefixed so that a spreadsheet does not parse it as a number or date.

    It derives from the account's placeholder, so it still matches after the account is erased.
    """
    digest = account_id if is_placeholder(account_id) else make_placeholder(account_id)
    return "k" + digest[-_KEY_DIGITS:]


def read_account_table(source: Table, reading: Mapping[str, str] | None) -> pd.DataFrame:
    """Read a table with one row per account. Without a header, the key or id is first and the group last."""
    table = read_table(source, reading, roles=("key|id",))
    context = get_table_context(table)
    options = context.options
    if table.empty:
        raise context.make_error("empty_file", "has no rows")
    if has_header(table) or table.shape[1] < 2 or options.key or options.id or options.group:
        return table
    first_name = "key" if table.iloc[:, 0].str.fullmatch(f"k[0-9a-f]{{{_KEY_DIGITS}}}").all() else "id"
    return table.set_axis([first_name, *table.columns[1:-1], "group"], axis="columns")


def find_accounts(table: pd.DataFrame, ids: Sequence[str], likely: Sequence[int] = ()) -> pd.Series[int]:
    """Return each row's account serial, by its key or else its id, or FORGOTTEN, or UNKNOWN for an unseen id.

    Args:
        table: A `read_account_table` result.
        ids: The study's account ids, by serial.
        likely: Serials to try first, which avoids hashing every id.

    Raises:
        InputError: The table has no key or id column, a key is unknown, or a key contradicts its row's id.
    """
    key_column, id_column = find_column(table, "key"), find_column(table, "id")
    if key_column is None and id_column is None:
        raise get_table_context(table).make_error(
            "missing_column",
            f"has neither a key nor an id column among {format_names(table.columns)}",
            f"Name one with {format_reading(key='COLUMN')} or {format_reading(id='COLUMN')}.",
        )
    has_key = table[key_column] != "" if key_column and id_column else pd.Series(not id_column, table.index)
    serials = pd.Series(UNKNOWN, index=table.index)
    if key_column and has_key.any():
        serials[has_key] = _find_by_key(table[has_key], key_column, ids, likely)
        if id_column:
            _check_ids_match_keys(table[has_key], id_column, [ids[serial] for serial in serials[has_key]])
    if id_column and not has_key.all():
        serials[~has_key] = _find_by_id(parse_id_column(table[~has_key], id_column), ids)
    is_forgotten = [serial >= 0 and is_placeholder(ids[serial]) for serial in serials.tolist()]
    return serials.mask(np.array(is_forgotten, dtype=bool), FORGOTTEN)


def _find_by_key(
    table: pd.DataFrame, column: str, ids: Sequence[str], likely: Sequence[int]
) -> pd.Series[int]:
    keys = table[column].str.lower()
    for candidates in (likely, range(len(ids))):
        serial_by_key = {compute_sheet_key(ids[serial]): serial for serial in candidates}
        unknown_keys = keys[~keys.isin(serial_by_key)]
        if unknown_keys.empty:
            return keys.map(serial_by_key).astype("int64")
    raise get_table_context(table).make_error(
        "unknown_key",
        f"no account of this study has the key {format_names(unknown_keys.head(1))} "
        f"({len(unknown_keys):,} of {len(keys):,} keys are unknown)",
        "Is it another study's sheet?" if len(unknown_keys) > 1 else "Put the key back as it was drawn.",
        row=unknown_keys.index[0],
    )


def _find_by_id(row_ids: pd.Series[str], ids: Sequence[str]) -> Ints:
    serials = pd.Index(list(ids), dtype="str").get_indexer(pd.Index(row_ids))
    if serial_by_placeholder := {name: serial for serial, name in enumerate(ids) if is_placeholder(name)}:
        is_unknown = serials == UNKNOWN
        placeholders = map(make_placeholder, row_ids[is_unknown])
        serials[is_unknown] = [serial_by_placeholder.get(name, UNKNOWN) for name in placeholders]
    return serials


def _check_ids_match_keys(table: pd.DataFrame, column: str, expected_ids: list[str]) -> None:
    """Sorting only some columns pairs each key with the id, and so the answer, of another row."""
    sheet_ids = set(expected_ids)
    for (row, actual), expected in zip(table[column].items(), expected_ids, strict=True):
        if actual in sheet_ids and not _is_same_id(actual, expected) and not is_placeholder(expected):
            raise get_table_context(table).make_error(
                "key_id_mismatch",
                f"the key belongs to {expected!r}, but the id is {actual!r}",
                "Were some columns sorted without the others? If the ids are right, delete the key column.",
                row=row,
            )


def _is_same_id(actual: str, expected: str) -> bool:
    """A spreadsheet's rounding and removal of leading zeros preserve the first significant digits."""
    return actual == expected or (
        expected.isdecimal() and actual.lstrip("0")[:14] == expected.lstrip("0")[:14]
    )
