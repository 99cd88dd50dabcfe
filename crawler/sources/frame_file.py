"""Reads a user's file of account ids as a frame."""

from collections.abc import Mapping
from pathlib import Path

from adjustedwalk.estimation.errors import InputError

from ..io.columns import get_table_context
from ..io.networks import read_nodes
from ..io.options import format_reading
from .base import Source
from .frames import ListFrame


def read_frame_file(path: str, source: Source, reading: Mapping[str, str]) -> ListFrame:
    """Return the distinct ids of a table, sorted so that the order of its rows has no effect.

    Raises:
        InputError: The table is invalid or empty, or has a value that cannot be an id of `source`.
    """
    try:
        table = read_nodes(path, reading)
    except InputError as error:
        if error.code != "ambiguous_header":
            raise
        # A bare list of ids is the usual form, and the source can often tell an id from a column name.
        table = read_nodes(path, {**reading, "header": "no"})
        if (is_id := source.is_valid_id(table["id"].iloc[0])) is None:
            raise
        table = table if is_id else read_nodes(path, {**reading, "header": "yes"})
    context, ids = get_table_context(table), table["id"].tolist()
    if not ids:
        raise context.make_error("empty_frame", "has no ids")
    for row, account_id in zip(table.index, ids, strict=True):
        if source.is_valid_id(account_id) is False:
            raise context.make_error(
                "invalid_frame_id",
                f"{account_id!r} is not {source.id_description}",
                f"Correct it, or name the column of ids with {format_reading(id='COLUMN')}.",
                row=row,
            )
    return ListFrame(sorted(ids), Path(path).name)
