"""Parsing of a step table, and validation that it is a random walk with known weights."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Bools, Ints
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.graphs.edge_keys import decode_edge_keys, encode_edge_keys

from ...io.columns import (
    find_column,
    format_names,
    get_table_origin,
    normalize_column_name,
    parse_id_column,
    require_column,
)
from ...io.numbers import MISSING_MARKERS, parse_numeric_column
from ...io.tables import Table, read_table
from ...models import REFUSALS
from .recruitment import check_not_recruitment
from .tables import STEP_COLUMNS

MAX_INT32 = 2**31 - 1
_COLUMN_NAMES_BY_PARAMETER = {
    "chain": ("chain", "walker", "walk", "chain id", "walk id", "walker id", "run", "run id"),
    "step": ("step", "step number", "iteration"),
    "degree": ("list_length", "degree", "deg"),
}
_BOOLEANS = dict.fromkeys(("true", "t", "1", "yes"), True) | dict.fromkeys(("false", "f", "0", "no"), False)


def read_step_table(
    source: Table, reading: Mapping[str, str] | None, *, columns: Mapping[str, str | None], stays: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the sorted steps, and the table's other columns as text, both indexed by file row.

    The steps have the columns chain, number, id, length, confirmed, moved, refusal and burn_in.
    `columns` maps "chain", "step" and "degree" to a column name, or to None for the usual names.

    Raises:
        InputError: A value is invalid, or the table cannot be a simple or non-backtracking walk.
    """
    table = read_table(source, reading, roles=("id",))
    if table.empty:
        raise InputError(f"{get_table_origin(table)} has no steps.", code="empty_table", parameter="steps")
    id_name = require_column(table, "id")
    names = {
        parameter: _detect_column(table, parameter)
        if name is None
        else resolve_column(table, parameter, name)
        for parameter, name in columns.items()
    }
    steps = pd.DataFrame(
        {
            "id": parse_id_column(table, id_name),
            "chain": _parse_chains(table, names["chain"]) if names["chain"] else 0,
            "number": _parse_integers(table, names["step"]) if names["step"] else np.arange(len(table)),
            "confirmed": _parse_booleans(table, "confirmed") if "confirmed" in table else True,
            "burn_in": _parse_booleans(table, "burn_in") if "burn_in" in table else False,
        }
    ).sort_values(["chain", "number"], kind="stable")
    used_names = {id_name, *names.values(), *STEP_COLUMNS}
    other_columns = table.loc[steps.index, [name for name in table if name not in used_names]]
    check_not_recruitment(other_columns, steps["id"])
    steps["length"] = _parse_degrees(table, names["degree"])
    continues_chain = steps["chain"].duplicated()
    if names["step"]:
        _check_step_numbers(table, steps["number"], continues_chain)
    steps["number"] = steps.groupby("chain").cumcount()
    is_stay = continues_chain & (steps["id"] == steps["id"].shift())
    steps["moved"] = continues_chain & ~is_stay
    refusals = table.get("refusal", pd.Series("", table.index)).reindex(steps.index)
    _reject_rows(
        table,
        is_stay & refusals.isin(MISSING_MARKERS) & (not stays),
        "unexplained_stay",
        lambda _: (
            "the id repeats the previous step's. If the walk drew a neighbour that it could not visit, "
            "pass `stays=True`. A Metropolis-Hastings walk has other weights, and cannot be imported"
        ),
    )
    steps["refusal"] = refusals.where(refusals.isin(REFUSALS), "outside").where(is_stay)
    _check_degrees(table, steps)
    return steps, other_columns


def find_traversed_ties(serials: Ints, moved: Bools) -> Ints:
    """Return the distinct ties that consecutive steps traverse, as (smaller, larger) rows."""
    edges = np.column_stack([np.roll(serials, 1), serials])[moved]
    return decode_edge_keys(np.unique(encode_edge_keys(edges)))


def _detect_column(table: pd.DataFrame, parameter: str) -> str | None:
    candidates = (find_column(table, each) for each in _COLUMN_NAMES_BY_PARAMETER[parameter])
    return next(filter(None, candidates), None)


def resolve_column(table: pd.DataFrame, parameter: str, name: str) -> str:
    """Return the column `name`, ignoring case and punctuation if need be, or raise InputError."""
    matches = (each for each in table.columns if normalize_column_name(each) == normalize_column_name(name))
    if (column := name if name in table else next(matches, None)) is None:
        raise InputError(
            f"{get_table_origin(table)} has no column {name!r} for `{parameter}`. "
            f"It has {format_names(table.columns)}.",
            code="unknown_column",
            parameter=parameter,
            value=name,
        )
    return column


def _reject_rows(
    table: pd.DataFrame, is_invalid: pd.Series[bool], code: str, describe_row: Callable[[int], str]
) -> None:
    if is_invalid.any():
        row = int(is_invalid.index[int(is_invalid.argmax())])
        message = f"{get_table_origin(table)}, row {row}: {describe_row(row)}."
        raise InputError(message, code=code, parameter="steps")


def _reject_cells(table: pd.DataFrame, is_invalid: pd.Series[bool], name: str, expected: str) -> None:
    _reject_rows(
        table,
        is_invalid,
        "invalid_cell",
        lambda row: f"{table[name][row][:60]!r} in {name!r} is not {expected}",
    )


def _parse_chains(table: pd.DataFrame, name: str) -> pd.Series[int]:
    chain_ids = parse_id_column(table, name)
    # Sorting by length first orders numeric ids numerically.
    ordered = sorted(chain_ids.unique(), key=lambda chain_id: (len(chain_id), chain_id))
    return chain_ids.map({chain_id: index for index, chain_id in enumerate(ordered)})


def _parse_integers(table: pd.DataFrame, name: str, *, positive: bool = False) -> pd.Series[int]:
    values = parse_numeric_column(table, name)
    is_valid = values.between(1 if positive else -MAX_INT32, MAX_INT32) & (values % 1 == 0)
    _reject_cells(table, ~is_valid, name, "a positive integer" if positive else "an integer")
    return values.astype("int64")


def _parse_booleans(table: pd.DataFrame, name: str) -> pd.Series[bool]:
    values = table[name].str.lower().map(_BOOLEANS)
    _reject_cells(table, values.isna(), name, "true or false")
    return values.astype(bool)


def _parse_degrees(table: pd.DataFrame, name: str | None) -> pd.Series[int]:
    if name is not None:
        return _parse_integers(table, name, positive=True)
    weight_name = find_column(table, "weight")
    if weight_name is None:
        raise InputError(
            f"{get_table_origin(table)} has no degree column among {format_names(table.columns)}. "
            "Set `degree` to the column with the number of neighbours that the walk chose among.",
            code="missing_column",
            parameter="degree",
        )
    degrees = 1 / parse_numeric_column(table, weight_name)
    is_valid = degrees.round().between(1, MAX_INT32) & ((degrees - degrees.round()).abs() < 0.01)
    _reject_cells(table, ~is_valid, weight_name, "1 / degree. Set `degree` to a column of degrees")
    return degrees.round().astype("int64")


def _check_step_numbers(
    table: pd.DataFrame, numbers: pd.Series[int], continues_chain: pd.Series[bool]
) -> None:
    increments = numbers.diff()[continues_chain]
    _reject_rows(
        table,
        increments == 0,
        "duplicate_step",
        lambda row: f"step {numbers[row]} occurs twice. For several walks, set `chain` to their id column",
    )
    _reject_rows(
        table,
        increments > 1,
        "missing_step",
        lambda row: f"step {numbers[row] - 1} is missing. Every step is required, including repeat visits",
    )


def _check_degrees(table: pd.DataFrame, steps: pd.DataFrame) -> None:
    ids, degrees = steps["id"], steps["length"]
    by_account = degrees.groupby(ids, sort=False)
    _reject_rows(
        table,
        degrees != by_account.transform("first"),
        "inconsistent_degree",
        lambda row: f"{ids[row]!r} has a different degree in row {(ids == ids[row]).idxmax()}",
    )
    serials = by_account.ngroup().to_numpy()
    ties = find_traversed_ties(serials, steps["moved"].to_numpy())
    tie_counts = pd.Series(np.bincount(ties.ravel(), minlength=by_account.ngroups)[serials], steps.index)
    _reject_rows(
        table,
        degrees < tie_counts,
        "degree_exceeded",
        lambda row: (
            f"{ids[row]!r} has degree {degrees[row]}, but the walk ties it to {tie_counts[row]} accounts. "
            "Rows must be in step order, and each jump must start a chain"
        ),
    )
