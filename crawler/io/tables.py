"""The reader of every input table."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import IO

import pandas as pd
from msgspec.structs import replace

from adjustedwalk.estimation.errors import InputError

from .annotation_rows import drop_subheader_rows, drop_summary_rows
from .cells import convert_frame_to_text, read_parquet
from .columns import SAMPLE_ROWS, has_header, matches_all
from .decompression import open_decompressed, resolve_format
from .layout import extract_table
from .options import ReadContext, format_reading, resolve_read_options
from .paths import expand_user_path
from .text import read_delimited_text
lazy from .graphs import extract_graph_edges, extract_graph_nodes, read_graphml
lazy from .workbook import read_workbook

type Table = str | os.PathLike[str] | pd.DataFrame
"""A file path or a data frame."""


def read_table(
    table: Table,
    reading: Mapping[str, str] | None = None,
    *,
    roles: Sequence[str] = ("id",),
    advice: str | None = None,
) -> pd.DataFrame:
    """Read a text, workbook, Parquet or GraphML file, optionally gzipped, or a data frame.

    Args:
        table: The file path or data frame.
        reading: Options that resolve an ambiguous file, as listed in `ReadOptions`.
        roles: The expected columns. A row that names them all is the header. "key|id" accepts either.
            A graph yields its edges if "source" is a role, and otherwise its nodes.
        advice: The remedy to state in errors, if the user cannot pass `reading`.

    Returns:
        Trimmed text, "" where empty, indexed by row number, without title, comment, units and total rows.
        `infer_column_types` converts its columns, and `find_column` finds them.

    Raises:
        InputError: The table is unreadable, malformed, ambiguous or too large.
    """
    if isinstance(table, pd.DataFrame):
        context = ReadContext(options=resolve_read_options("the table", reading), advice=advice)
        result = convert_frame_to_text(table).iloc[: -(context.options.footer or 0) or None]
    elif isinstance(table, str | os.PathLike):
        origin = os.fspath(table)
        context = ReadContext(origin, resolve_read_options(origin, reading), advice, is_file=True)
        result = _read_file(context, roles)
    else:
        message = f"Pass a table as a file path or a pandas data frame, not as {type(table).__name__}."
        raise InputError(message, code="invalid_table_type", value=type(table).__name__)
    if result.columns.has_duplicates:
        name = result.columns[result.columns.duplicated()][0]
        raise context.make_error("duplicate_column", f"has two columns named {name!r}")
    result.attrs["context"] = context
    if result.empty:
        return result
    return drop_summary_rows(drop_subheader_rows(result, roles) if roles and has_header(result) else result)


def _read_file(context: ReadContext, roles: Sequence[str]) -> pd.DataFrame:
    path = expand_user_path(context.origin)
    file_format = resolve_format(path, context.options)
    if file_format == "graphml":
        extract = extract_graph_edges if "source" in roles else extract_graph_nodes
        return convert_frame_to_text(extract(read_graphml(path)))
    with open_decompressed(path) as stream:
        if file_format == "parquet":
            return read_parquet(stream, context.origin)
        if file_format == "text":
            return _read_text(stream, context, roles)
        return extract_table(read_workbook(stream, context, file_format), context, roles)


def _read_text(stream: IO[bytes], context: ReadContext, roles: Sequence[str]) -> pd.DataFrame:
    grid, separator = read_delimited_text(stream, context)
    table = extract_table(
        grid, replace(context, options=replace(context.options, separator=separator)), roles
    )
    if not has_header(table):
        if context.options.separator is None and _is_split_wrongly(table.head(SAMPLE_ROWS)):
            raise context.make_error(
                "ambiguous_separator",
                "has an ambiguous separator",
                f"Name it, as in {format_reading(separator='semicolon')}, or pass "
                f"{format_reading(separator='space')} for any mix of spaces and tabs.",
            )
    elif separator == " " and (is_short := grid[table.shape[1] - 1].isna().loc[table.index]).any():
        cause = "a cell is missing, and spaces do not show which. Write NA for a missing value"
        raise context.make_error("missing_cell", cause, row=is_short.idxmax())
    table.attrs["separator"] = separator
    return table


def _is_split_wrongly(table: pd.DataFrame) -> bool:
    """Without a header, a split at decimal commas or inside cells can look consistent."""
    columns = [column for _, column in table.items()]
    return any(matches_all(column, r"(?s).*([;|\t]|,[^ 0-9]|[^0-9],[^ ]).*") for column in columns) or any(
        (matches_all(left, "(?s).* -?[0-9]+") and matches_all(right, "[0-9]+( +[0-9.]+)*"))
        or (matches_all(right, "[0-9]+( +[0-9.]+)+") and left.str.isdecimal().all())
        for left, right in pairwise(columns)
    )
