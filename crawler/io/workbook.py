"""Reads one sheet of an xlsx, xls or ods workbook with calamine."""

import datetime
import posixpath
import re
import zipfile
import zlib
from typing import IO, Any
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
from openpyxl.utils import column_index_from_string
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from .cells import TEXT_TYPE, normalize_cells
from .columns import format_names
from .decompression import make_format_error
from .limits import MAX_WORKBOOK_BYTES, check_bytes, check_decompressed_size, check_shape
from .options import ReadContext, format_reading

_MIN_ROUNDED_NUMBER = 1e15
_SHARED_STRINGS = "xl/sharedStrings.xml"
_INDEX_PATHS = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
"""The members that list the sheets, and that give the path of each."""
_SHARED_STRING_CELL = re.compile(rb't="s"[^<>]*>\s*<v>(\d{1,9})')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')


def read_workbook(stream: IO[bytes], context: ReadContext, file_format: str) -> pd.DataFrame:
    """Return the grid of cells as text, with rows numbered from 1 and each formula's cached value."""
    try:
        if zipfile.is_zipfile(stream):
            _check_archive_size(stream, context)
        stream.seek(0)
        with CalamineWorkbook.from_filelike(stream) as workbook:
            sheet = _select_sheet(workbook, context)
        last_row, last_column = sheet.end or (0, 0)
        check_shape(context.origin, last_row + 1, last_column + 1)
        rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise make_format_error(context.origin, file_format, error) from error
    cells = {
        number: list(map(_format_cell, row))
        for number, row in enumerate(rows, last_row + 2 - len(rows))
        if row.count("") < len(row)
    }
    columns = {
        index: pd.array(normalize_cells(pa.array(column, TEXT_TYPE)), dtype="str")
        for index, column in enumerate(zip(*cells.values(), strict=True))
    }
    return pd.DataFrame(columns, index=list(cells))


def _check_archive_size(stream: IO[bytes], context: ReadContext) -> None:
    """Apply the size limits to all members but the sheets that `_select_sheet` does not load."""
    origin = context.origin
    with zipfile.ZipFile(stream) as archive:
        unused_paths = _find_unused_sheets(archive, context)
        members = [member for member in archive.infolist() if member.filename not in unused_paths]
        size = _check_member_sizes(members, origin)
        # xlsx stores a repeated string once, and calamine copies it into every cell.
        shared_strings = archive.read(_SHARED_STRINGS) if _SHARED_STRINGS in archive.namelist() else b""
        lengths = dict(enumerate(map(len, shared_strings.split(b"</si>"))))
        for member in members:
            if member.filename.startswith("xl/") and member.filename not in (_SHARED_STRINGS, *_INDEX_PATHS):
                xml = archive.read(member)
                _check_sheet_extent(xml, origin)
                size += sum(lengths.get(int(match[1]), 0) for match in _SHARED_STRING_CELL.finditer(xml))
                check_bytes(origin, size)


def _check_member_sizes(members: list[zipfile.ZipInfo], origin: str) -> int:
    """Return the total decompressed size, which must be within the limits."""
    size = sum(member.file_size for member in members)
    check_decompressed_size(origin, sum(member.compress_size for member in members), size, MAX_WORKBOOK_BYTES)
    return size


def _find_unused_sheets(archive: zipfile.ZipFile, context: ReadContext) -> set[str]:
    """Return the paths of an xlsx file's sheets other than the requested one, or else of the hidden ones."""
    if not set(_INDEX_PATHS) <= set(archive.namelist()):
        return set()
    _check_member_sizes(list(map(archive.getinfo, _INDEX_PATHS)), context.origin)
    workbook, links = (ElementTree.fromstring(archive.read(path)) for path in _INDEX_PATHS)
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")).lstrip("/") for link in links}
    used_paths, unused_paths = set[str](), set[str]()
    for sheet in workbook.iterfind(".//{*}sheet"):
        is_visible = sheet.get("state") not in ("hidden", "veryHidden")
        is_used = is_visible if context.options.sheet is None else sheet.get("name") == context.options.sheet
        link_ids = (value for key, value in sheet.items() if key.endswith("}id"))
        (used_paths if is_used else unused_paths).update(filter(None, map(paths.get, link_ids)))
    return unused_paths - used_paths - {_SHARED_STRINGS}


def _check_sheet_extent(xml: bytes, origin: str) -> None:
    """Apply the shape limits first, because calamine allocates every cell up to the furthest value."""
    last_row, last_column = 0, b"A"
    for match in _FILLED_CELL.finditer(xml):
        if (len(match[1]), match[1]) > (len(last_column), last_column):
            last_column = match[1]
        last_row = max(last_row, int(match[2]))
    check_shape(origin, last_row, column_index_from_string(last_column.decode()))


def _select_sheet(workbook: CalamineWorkbook, context: ReadContext) -> CalamineSheet:
    """Return the requested sheet, or the only visible one that holds more than one column of notes."""
    requested_name = context.options.sheet
    if requested_name in workbook.sheet_names:
        return workbook.get_sheet_by_name(requested_name, load_merged_cells=False)
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    if requested_name is None and names:
        largest, *others = sorted(sheets, key=lambda sheet: -sheet.height)
        if all(not sheet.height or sheet.width == 1 < largest.width for sheet in others):
            return largest
    remedy = f"Choose one with {format_reading(sheet='NAME')}."
    raise context.make_error("ambiguous_sheet", f"has the sheets {format_names(names)}", remedy)


def _format_cell(value: object) -> str:
    match value:
        case str() | bool():
            return str(value)
        case int() | float() if not abs(value) < _MIN_ROUNDED_NUMBER:
            # A spreadsheet keeps 15 digits. The exponent lets the id check detect the rounding.
            return f"{value:.14E}"
        case float() if value.is_integer():
            return str(int(value))
        case datetime.datetime():
            return value.isoformat(sep=" ").removesuffix(" 00:00:00")
        case CellError():
            return value.value
    return str(value)
