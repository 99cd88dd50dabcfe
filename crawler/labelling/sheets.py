"""The layout of a labelling sheet."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from adjustedwalk.estimation.errors import InputError

from ..io.columns import (
    STANDARD_FIELDS,
    format_names,
    get_table_options,
    get_table_origin,
    match_column,
    normalize_column_name,
    require_column,
)
from ..io.paths import expand_user_path
from ..io.tables import read_table
from ..io.writers import check_output_path, write_table
from ..models import Profile
from ..storage.base import Store
from .keys import compute_sheet_key
from .records import Variable
from .variables import DEFAULT_VARIABLE, find_variable, list_variable_names, read_variable

ANSWER_COLUMN = "group"
VARIABLE_COLUMN = "variable"
_RESERVED_COLUMNS = ("key", "id", VARIABLE_COLUMN, ANSWER_COLUMN)


def sort_profile_fields(profiles: Iterable[Profile]) -> list[str]:
    """Return the field names of `profiles`: the standard ones, then the others alphabetically."""
    fields = {field for profile in profiles for field in profile}
    return [field for field in STANDARD_FIELDS if field in fields] + sorted(fields - set(STANDARD_FIELDS))


def build_blank_sheet(store: Store, serials: Sequence[int], variable_name: str) -> pd.DataFrame:
    """Return a row for each of `serials`, with `key`, `id`, the profile and an empty `group`.

    Two variables may draw the same accounts, so any but the default is named in a `variable` column.
    """
    accounts = list(store.read_accounts(serials))
    columns: dict[str, object] = {
        "key": [compute_sheet_key(account.id) for account in accounts],
        "id": [account.id for account in accounts],
    }
    for field in sort_profile_fields(account.profile for account in accounts):
        values = pd.Series(
            [account.profile.get(field) for account in accounts], dtype=object
        ).convert_dtypes()
        columns[f"profile {field}" if normalize_column_name(field) in _RESERVED_COLUMNS else field] = values
    if variable_name != DEFAULT_VARIABLE:
        columns[VARIABLE_COLUMN] = [variable_name] * len(accounts)
    return pd.DataFrame(columns).assign(**{ANSWER_COLUMN: ""})


def write_sheet(store: Store, sheet: pd.DataFrame, out: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Write `sheet` to `out`. Without `overwrite`, only an unedited blank sheet is replaced."""
    path, study_path = expand_user_path(out), expand_user_path(store.location)
    if path.is_file() and study_path.is_file() and path.samefile(study_path):
        message = f"{out} is the study itself. Change `out`."
        raise InputError(message, code="output_is_input", parameter="out", value=os.fspath(out))
    check_output_path(
        out, parameter="out", overwrite=overwrite, is_replaceable=lambda path: _is_blank_sheet(store, path)
    )
    write_table(sheet, out)


def _is_blank_sheet(store: Store, path: Path) -> bool:
    """Return whether `path` is a sheet without answers, added columns or added worksheets."""
    if not path.stat().st_size:
        return True
    try:
        table = read_table(path, roles=("key",))
    except InputError:
        return False
    if list(table.columns[:2]) != ["key", "id"] or ANSWER_COLUMN not in table or table[ANSWER_COLUMN].any():
        return False
    if (
        path.suffix.lower() == ".xlsx"
        and len(pd.read_excel(path, sheet_name=None, nrows=0, engine="openpyxl")) > 1
    ):
        return False
    variables = [read_variable(store, name) for name in list_variable_names(store)]
    serials = [serial for variable in variables for serial in variable.list_drawn_serials()]
    return set(table) <= {VARIABLE_COLUMN, *build_blank_sheet(store, serials, DEFAULT_VARIABLE)}


def resolve_answer_column(
    store: Store, table: pd.DataFrame, requested_name: str | None
) -> tuple[Variable, str]:
    """Return the variable that `table` answers, and the column of its answers.

    Raises:
        InputError: `table` is a drawn sheet of several variables, or of one other than `requested_name`.
    """
    options, origin = get_table_options(table), get_table_origin(table)
    has_key = match_column(table.columns, "key", options) is not None
    if not (has_key and ANSWER_COLUMN in table and options.group in (None, ANSWER_COLUMN)):
        # Not a drawn sheet. A table of several variables has a column named after each.
        variable = find_variable(store, requested_name)
        has_own_column = options.group is None and variable.name in table
        return variable, variable.name if has_own_column else require_column(table, "group")
    names = [name for name in table[VARIABLE_COLUMN].unique() if name] if VARIABLE_COLUMN in table else []
    if len(names) > 1:
        message = f"{origin} mixes the variables {format_names(names)}. Import one at a time."
        raise InputError(message, code="mixed_variables")
    if not names and not read_variable(store, DEFAULT_VARIABLE).rounds:
        return find_variable(store, requested_name), ANSWER_COLUMN
    variable = find_variable(store, names[0] if names else DEFAULT_VARIABLE)
    if requested_name is not None and find_variable(store, requested_name).name != variable.name:
        raise InputError(
            f"{origin} is a sheet of the variable {variable.name!r}, not of {requested_name!r}. Omit "
            f"`variable` or, if it answers {requested_name!r}, put that in a column {VARIABLE_COLUMN!r}.",
            code="variable_mismatch",
            parameter="variable",
            value=requested_name,
        )
    return variable, ANSWER_COLUMN
