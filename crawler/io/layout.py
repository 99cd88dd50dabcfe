"""Locates the table in a grid of cells: below any title, between comments, with or without a header."""

import re
from collections.abc import Sequence

import pandas as pd

from .annotation_rows import count_filled_cells
from .columns import (
    SAMPLE_ROWS,
    find_characters,
    format_names,
    get_placeholder_name,
    is_row_number_column,
    match_column,
)
from .numbers import MISSING_MARKERS, drop_missing, has_only_numbers, is_numeric_column
from .options import ReadContext, ReadOptions, format_reading

_MAX_TITLE_ROWS = 20
_MIN_EVIDENCE_ROWS = 10


def extract_table(grid: pd.DataFrame, context: ReadContext, roles: Sequence[str]) -> pd.DataFrame:
    """Return the data rows under their column names. A row that names all `roles` is the header."""
    options = context.options
    grid = _drop_empty(grid.loc[(options.skip or 0) + 1 :].fillna(""))
    if grid.empty:
        raise context.make_error("empty_file", "is empty")

    header_row = None if options.header == "no" else _find_named_header(grid, options, roles)
    if header_row is not None:
        names = list(map(str, grid.loc[header_row]))
        body = _drop_comments(grid.loc[header_row + 1 :], context)
        # In a space-separated file, the comment mark before a header is a cell of its own.
        if names[0] == "#" and (body.iloc[:, -1] == "").all():
            names = [*names[1:], ""]
        names[0] = names[0].removeprefix("#").strip() or names[0]
        return _apply_header(_drop_footer(body, options), names, context)

    banner = " ".join(grid.iloc[0])
    grid = _drop_comments(grid, context)
    is_two_mode = bool(re.match(r"%\s*bip\b", banner))  # KONECT
    if banner.startswith("%%MatrixMarket") and options.header is None and len(grid):
        is_two_mode, grid = grid.iloc[0, :2].nunique() > 1, grid.iloc[1:]
    grid.attrs["two_mode"] = is_two_mode
    grid = _drop_footer(_drop_titles(grid) if options.skip is None else grid, options)
    if grid.empty:
        raise context.make_error("empty_file", "has no data rows")
    if options.header is None and _has_pandas_header(grid, context):
        grid = grid.iloc[1:] if grid.iloc[0, 0] else grid.iloc[1:, 1:]
    elif options.header == "yes" or (options.header is None and _infer_header(grid, context)):
        return _apply_header(grid.iloc[1:], list(grid.iloc[0]), context)
    grid = _drop_empty(grid)
    return grid.set_axis(list(map(get_placeholder_name, range(grid.shape[1]))), axis="columns")


def _drop_empty(grid: pd.DataFrame) -> pd.DataFrame:
    """Drop empty columns and rows, without scanning whole columns in the common case."""
    is_used = [any(column.array[:1]) or (column != "").any() for _, column in grid.items()]
    grid = grid if all(is_used) else grid.loc[:, is_used]
    if grid.empty or not (grid.iloc[:, 0] == "").any():
        return grid
    return grid[(grid != "").any(axis="columns")]


def _find_named_header(grid: pd.DataFrame, options: ReadOptions, roles: Sequence[str]) -> int | None:
    if not roles:
        return None
    sample, widths = grid.head(SAMPLE_ROWS), count_filled_cells(grid)
    median_width = widths.quantile(0.5, interpolation="lower")
    commented_row = None
    for row, cells in zip(sample.index, sample.head(_MAX_TITLE_ROWS + 1).to_numpy().tolist(), strict=False):
        names = [_match_role(role, cells, options) for role in roles]
        # Data, comments and titles may use the same words, but not in a row of this shape.
        if None in names or _recurs_as_data(sample, sample.loc[row], names):
            continue
        if not cells[0].startswith("#") and widths[row] >= median_width - 1:
            return int(row)
        if widths[row] - (cells[0] == "#") == median_width:
            commented_row = int(row)
    return commented_row


def _match_role(role: str, cells: list[str], options: ReadOptions) -> str | None:
    names = (match_column(cells, alternative, options) for alternative in role.split("|"))
    return next((name for name in names if name and not name.isdecimal()), None)


def _recurs_as_data(sample: pd.DataFrame, cells: pd.Series[str], names: list[str | None]) -> bool:
    """Return whether different rows have `names` in the same columns, as with a group called "member"."""
    is_equal = sample == cells
    return bool(
        (is_equal.loc[:, cells.isin(names)].all(axis="columns") & ~is_equal.all(axis="columns")).any()
    )


def _drop_comments(grid: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    if context.options.comments == "no" or not find_characters(grid.iloc[:, 0], "#%`"):
        return grid
    if not (is_comment := grid.iloc[:, 0].str.startswith(("#", "%", "```"))).any():
        return grid
    comments, data = grid[is_comment], grid[~is_comment]
    if context.options.comments is None:
        widths = (comments != "").sum(axis="columns")
        has_data_width = (widths > 1) & (widths.isin(count_filled_cells(data)) | data.empty)
        if (is_ambiguous := comments.iloc[:, 0].str.match("[#%]+[^ #%]") & has_data_width).any():
            raise context.make_error(
                "ambiguous_comment",
                "the row starts like a comment but looks like data",
                f"Pass {format_reading(comments='yes')} to drop such rows, or "
                f"{format_reading(comments='no')} to keep them.",
                row=is_ambiguous.idxmax(),
            )
    return data


def _drop_footer(grid: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    return grid.iloc[: -options.footer] if options.footer else grid


def _drop_titles(grid: pd.DataFrame) -> pd.DataFrame:
    is_wide = (grid.head(_MAX_TITLE_ROWS + 1).iloc[:, 1:] != "").any(axis="columns")
    return grid.loc[is_wide.idxmax() :] if is_wide.any() else grid


def _has_pandas_header(grid: pd.DataFrame, context: ReadContext) -> bool:
    """Return whether the first row is the 0,1,... that pandas writes above unnamed columns."""
    first_row, body = grid.iloc[0].tolist(), grid.iloc[1:]
    names = first_row if first_row[0] else first_row[1:]
    if body.empty or len(names) < 2 or names != list(map(str, range(len(names)))):
        return False
    sample = body.head(SAMPLE_ROWS)
    if not first_row[0]:
        return is_row_number_column(sample.iloc[:, 0]) or has_only_numbers(sample.iloc[:, 0])
    if any(not is_numeric_column(column).any() and any(column) for _, column in sample.items()):
        return True
    # As an edge, 0,1 would be disconnected from the rest of the network.
    if len(body) >= _MIN_EVIDENCE_ROWS and not any(
        rows.iloc[:, :2].isin(["0", "1"]).any(axis=None) for rows in (sample, body)
    ):
        raise _make_header_error(grid, context)
    return False


def _infer_header(grid: pd.DataFrame, context: ReadContext) -> bool:
    """Return whether the first row is a header, or raise InputError if the evidence conflicts."""
    first_row, body = grid.iloc[0], grid.iloc[1:]
    if first_row.str.startswith("{").any():  # An attribute dictionary of networkx.
        return False
    sample, is_number = body.head(SAMPLE_ROWS), is_numeric_column(first_row)
    differs_from_data = False
    for index, cell in enumerate(first_row):
        column = drop_missing(sample.iloc[:, index])
        if cell not in MISSING_MARKERS and not is_number.iloc[index] and len(column):
            lacks_digits = not any(map(str.isdigit, cell)) and column.str.contains("[0-9]").all()
            differs_from_data |= bool(lacks_digits or has_only_numbers(column))
    values = drop_missing(first_row).tolist()
    resembles_data = is_number.any() or any(
        column.isin(values).any() for rows in (sample, body) for _, column in rows.items()
    )
    # A title may have as many words as the table has columns, but an empty row follows it.
    precedes_empty_row = len(body) > 0 and body.index[0] > grid.index[0] + 1
    if differs_from_data == resembles_data or (differs_from_data and precedes_empty_row):
        raise _make_header_error(grid, context)
    return differs_from_data


def _make_header_error(grid: pd.DataFrame, context: ReadContext) -> Exception:
    return context.make_error(
        "ambiguous_header",
        f"{format_names(filter(None, grid.iloc[0]), 4)} may be column names or data",
        f"Pass {format_reading(header='yes')} or {format_reading(header='no')}, or skip a title with "
        f"{format_reading(skip='ROWS')}.",
        row=grid.index[0],
    )


def _apply_header(body: pd.DataFrame, names: list[str], context: ReadContext) -> pd.DataFrame:
    # Concatenated files repeat their header.
    if (body.iloc[:, 0] == names[0]).any():
        body = body[~(body == names).all(axis="columns")]
    # R's write.table numbers the rows, and omits that column from the header.
    sample = body.head(SAMPLE_ROWS)
    is_numbered = len(sample) > 1 and sample.iloc[0, 0] == "1" and is_row_number_column(sample.iloc[:, 0])
    if is_numbered and not names[-1] and all(sample.iloc[:, -1]):
        if context.options.separator != " ":
            raise context.make_error(
                "extra_cells",
                "the row has more cells than the header has names, and starts with a row number. Name every "
                "column or, in R, write the table with row.names = FALSE",
                row=sample.index[0],
            )
        names = ["", *names[:-1]]
    named_width = max(index for index, name in enumerate(names) if name) + 1
    if named_width < len(names) and (is_long := (body.iloc[:, named_width:] != "").any(axis="columns")).any():
        raise context.make_error(
            "extra_cells",
            "the row has more cells than the header has names",
            "Name every column, quote any cell that contains the separator, or name the separator with "
            f"{format_reading(separator='NAME')}.",
            row=is_long.idxmax(),
        )
    indices = [index for index, name in enumerate(names) if name or (body.iloc[:, index] != "").any()]
    return body.iloc[:, indices].set_axis(
        [names[i] or get_placeholder_name(i) for i in indices], axis="columns"
    )
