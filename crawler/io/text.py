"""Reads text files: chardet detects the encoding, and Arrow's CSV reader parses the rows."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
lazy import chardet

from .cells import TEXT_TYPE, normalize_cells
from .decompression import open_decompressed
from .limits import MAX_PROSE_BYTES, MAX_ROW_BYTES, check_shape, make_limit_error
from .options import ReadContext, format_reading
from .paths import expand_user_path

# What spreadsheets save. A table has too little prose to tell other Latin code pages from cp1252.
_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (*_UNICODE_ENCODINGS, "cp1252", "cp1251", "cp932", "cp949", "gb18030")
_MOJIBAKE = re.compile("[a-z][ŽŸŠŒ‡ˆ]|[A-Za-z](?:[³¹¿¾]|[Ѐ-џ]{1,2})[a-z]")
"""Central European and Mac Roman letters, decoded as cp1252 or cp1251."""
_SAMPLE_BYTES = 4_000_000
_SAMPLE_LINES = 200
_SEPARATORS = ("\t", ";", ",", "|", " ")
"""In order of precedence: the earlier ones are less likely to occur inside cells."""
_QUOTED_CELL = '"(?:[^"]|"")*"'
_ROW_LIMIT = f"{MAX_ROW_BYTES // 1_000_000} MB in one row"


def read_text_file(path: Path, advice: str | None = None) -> str:
    """Read a short text file, such as a codebook. `advice` is the remedy for an undecodable one."""
    with open_decompressed(expand_user_path(path), MAX_PROSE_BYTES) as stream:
        return _convert_to_utf8(stream.read(), ReadContext(str(path), advice=advice)).decode()


def read_delimited_text(stream: IO[bytes], context: ReadContext) -> tuple[pd.DataFrame, str]:
    """Return the grid of cells and the separator.

    The grid has every row, numbered from 1 as in a spreadsheet. Short rows are padded with missing values.
    """
    content = _convert_to_utf8(stream.read(), context)
    sample_lines = _get_sample_lines(content, context)
    separator = context.options.separator or _detect_separator(sample_lines)
    width = _get_mode([len(_split_line(line, separator)) for line in sample_lines])[0]
    check_shape(context.origin, 0, width)
    delimiter = separator if separator.isascii() else "\x1f"
    if separator == " ":
        # Network archives mix spaces and tabs, and align columns with several of them.
        content = content.replace(b"\t", b" ")
        if _contains_pattern(content, "(?m)^ |  "):
            content = _replace_pattern(content, r'(?m)(\B"[^"]*")|^ +|( ) +')
    elif delimiter != separator:
        content = content.replace(separator.encode(), delimiter.encode())
    has_quotes = context.options.quotes == "yes" and b'"' in content
    if has_quotes:
        content = _check_quotes(content, delimiter, context)
    is_normalized = content.isascii() and not any(
        character != delimiter and character.encode() in content for character in " \t'\""
    )

    def convert_cells(cells: Any) -> Any:
        if delimiter != separator:
            cells = pc.replace_substring(cells, delimiter, separator)
        return cells if is_normalized else normalize_cells(cells)

    table = _parse_rows(content, delimiter, width, has_quotes, convert_cells, context.origin)
    grid = table.to_pandas().set_axis(range(table.num_columns), axis="columns")
    grid.index = pd.RangeIndex(1, len(grid) + 1)
    return grid, separator


def _convert_to_utf8(content: bytes, context: ReadContext) -> bytes:
    """Return `content` as UTF-8 with LF line ends and no byte order mark."""
    format_remedy = f"its format, as in {format_reading(format='xlsx')}"
    if context.options.encoding or b"\0" in content or not _is_utf8(content):
        encoding = context.options.encoding or _detect_encoding(content)
        try:
            text = content.decode(encoding)
            if (
                not context.options.encoding
                and encoding.endswith(("1251", "1252"))
                and _MOJIBAKE.search(text)
            ):
                raise UnicodeError
            content = text.encode()
        except UnicodeError as error:
            remedy = f"Name its encoding, as in {format_reading(encoding='cp1250')}, or {format_remedy}."
            raise context.make_error("invalid_encoding", f"is not {encoding} text", remedy) from error
        if b"\0" in content:
            remedy = f"Save it as CSV, xlsx or Parquet, or name {format_remedy}."
            raise context.make_error("binary_file", "is not a text file: it contains NUL bytes", remedy)
    content = content.removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _is_utf8(content: bytes) -> bool:
    """Validate without decoding, which would take up to four times the memory of `content`."""
    try:
        _wrap_bytes(content).cast(TEXT_TYPE)
    except pa.ArrowInvalid:
        return False
    return True


def _detect_encoding(content: bytes) -> str:
    # An ASCII prefix carries no evidence, so the sample starts at the line that ends it.
    match = re.search(rb"[\0\x80-\xff]", content)
    start = content.rfind(b"\n", 0, match.start() if match else 0) + 1
    result = chardet.detect(
        content[start : start + _SAMPLE_BYTES], max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS
    )
    return result["encoding"] or "utf-8"


def _get_sample_lines(content: bytes, context: ReadContext) -> list[str]:
    """Return the first rows, preferably not comments, with each quoted cell or dictionary masked."""
    offset = 0
    while len(content) - offset > MAX_ROW_BYTES:
        if not (offset := content.rfind(b"\n", offset, offset + MAX_ROW_BYTES + 1) + 1):
            raise make_limit_error(context.origin, _ROW_LIMIT)
    sample = content[:_SAMPLE_BYTES]
    if context.options.quotes == "yes" and b'"' in sample:
        sample = _replace_pattern(sample, rf"(?m)(^|[\t;,| ]){_QUOTED_CELL}", r"\1x")
    skip = context.options.skip or 0
    leading = islice(BytesIO(sample), skip, skip + 10 * _SAMPLE_LINES)
    lines = [line.removesuffix(b"\n") for line in leading if line != b"\n"]
    lines = [line for line in lines if not line.startswith((b"#", b"%"))] or lines
    return [re.sub(r"\{'[^{}]*\}$", "x", line.decode(errors="replace")) for line in lines[:_SAMPLE_LINES]]


def _split_line(line: str, separator: str) -> list[str]:
    return (line.split() or [""]) if separator == " " else line.split(separator)


def _get_mode(widths: list[int]) -> tuple[int, int]:
    return Counter(widths).most_common(1)[0] if widths else (1, 0)


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines into the same number of cells."""

    def count_consistent_lines(separator: str) -> int:
        # Where a line has another separator, a decimal comma aside, its spaces belong to the cells.
        candidates = [line for line in lines if separator != " " or not re.search(r"[;|]|\D,|,\D", line)]
        widths = [width for line in candidates if (width := len(_split_line(line, separator))) > 1]
        is_common = 2 * len(widths) >= len(lines) or (separator != " " and separator in lines[-1])
        return _get_mode(widths)[1] if is_common else 0

    separator = max(_SEPARATORS, key=count_consistent_lines)
    return separator if count_consistent_lines(separator) else ","


def _check_quotes(content: bytes, delimiter: str, context: ReadContext) -> bytes:
    """Reject the malformed quoting that Arrow would accept, and remove spaces before an opening quote."""
    boundary = rf"\x{ord(delimiter):02x}\n"
    if b' "' in content and _contains_pattern(content, f'(?:^|[{boundary}]) +"'):
        content = _replace_pattern(content, f"(^|[{boundary}]) *({_QUOTED_CELL})")
    cell = f'(?:{_QUOTED_CELL}|[^"{boundary}][^{boundary}]*|)'
    if _contains_pattern(content, f"^(?:{cell}[{boundary}])*{cell}$"):
        return content
    row = re.compile(f"(?:{cell}[{boundary[:4]}])*{cell}\n".replace("*", "*+").encode())
    row_number, offset = 1, 0
    while match := row.match(content, offset):
        row_number, offset = row_number + 1, match.end()
    raise context.make_error(
        "malformed_quotes",
        "a quotation mark is unclosed or misplaced",
        f"If quotation marks are ordinary text in this file, pass {format_reading(quotes='no')}.",
        row=row_number,
    )


def _wrap_bytes(content: bytes) -> Any:
    """Return a one-element Arrow array that shares the memory of `content`, for linear-time regexes."""
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(content)])


def _contains_pattern(content: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(_wrap_bytes(content), pattern).true_count)


def _replace_pattern(content: bytes, pattern: str, replacement: str = r"\1\2") -> bytes:
    return bytes(pc.replace_substring_regex(_wrap_bytes(content), pattern, replacement)[0].as_py())


def _parse_rows(
    content: bytes, delimiter: str, width: int, has_quotes: bool, convert: Callable[[Any], Any], origin: str
) -> Any:
    """Return an Arrow table, with `convert` applied to each block of a column as it is parsed.

    Arrow needs a fixed width, so rows of each other width are parsed again.
    """
    row_texts: dict[int, list[str]] = defaultdict(list)
    row_indices: dict[int, list[int]] = defaultdict(list)

    def defer_row(row: Any) -> str:
        row_texts[row.actual_columns].append(row.text)
        row_indices[row.actual_columns].append(row.number - 1)
        return "skip"

    def parse(text: bytes, column_count: int) -> Any:
        names = list(map(str, range(column_count)))
        batches, row_count = [], 0
        for batch in csv.open_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_ROW_BYTES + 1),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=defer_row,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT_TYPE), check_utf8=False),
        ):
            batches.append(pa.record_batch(list(map(convert, batch.columns)), names))
            check_shape(origin, row_count := row_count + len(batch), column_count)
        return pa.Table.from_batches(batches, pa.schema(dict.fromkeys(names, TEXT_TYPE)))

    try:
        table = parse(content or b"\n", width)
        if not row_texts:
            return table
        deferred_indices = np.concatenate(list(row_indices.values()))
        row_count = len(table) + len(deferred_indices)
        check_shape(origin, row_count, max(width, *row_texts))
        parts = [parse("\n".join([*texts, ""]).encode(), count) for count, texts in row_texts.items()]
    except pa.ArrowInvalid as error:
        raise make_limit_error(origin, _ROW_LIMIT) from error
    order = np.argsort(
        np.r_[np.delete(np.arange(row_count), deferred_indices), deferred_indices], stable=True
    )
    merged = pa.concat_tables([table, *parts], promote_options="default")
    return merged.select(sorted(merged.column_names, key=int)).take(order)
