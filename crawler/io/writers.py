"""Atomic file output, and tables that are safe to open in a spreadsheet."""

import codecs
import glob
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import gzip

lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from adjustedwalk.estimation.errors import InputError

from .formats import FORMAT_BY_EXTENSION, get_extension, is_gzip_path
from .paths import expand_user_path
lazy from . import arrow_text

_FORMULA_PATTERN = r"['\s]*[-+=@＝＋－＠]"
_FORMULA_INITIALS = "' \t\n\f\r-+=@＝＋－＠"
ESCAPED_FORMULA_PATTERN = rf"^'({_FORMULA_PATTERN})"
"""Matches a cell that `write_table` prefixed with an apostrophe, which the reader removes."""
_NEGATIVE_NUMBER_PATTERN = r"-\d+(?:\.\d+)?"
_CONTROL_RANGES = [
    (0x00, 0x08),
    (0x0B, 0x1F),
    (0x7F, 0x9F),
    (0x202A, 0x202E),
    (0x2066, 0x2069),
    (0xFFFE, 0xFFFF),
]
_CONTROL_CHARACTERS = "".join(chr(code) for first, last in _CONTROL_RANGES for code in range(first, last + 1))
_CONTROL_PATTERN = f"[{_CONTROL_CHARACTERS}]"
_CHUNK_ROWS = 10_000
_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")
_PARTIAL_SUFFIX = ".adjustedwalk-partial"


def check_output_path(
    path: str | os.PathLike[str],
    *,
    parameter: str,
    overwrite: bool,
    is_replaceable: Callable[[Path], bool] | None = None,
) -> None:
    """Refuse to replace an existing file, unless `overwrite` is set or `is_replaceable` accepts it.

    `is_replaceable` recognizes earlier output of the same kind that holds none of the user's work.
    `parameter` is the keyword that supplied `path`.
    """
    target = expand_user_path(path)
    if overwrite or not target.is_file() or (is_replaceable and is_replaceable(target)):
        return
    raise InputError(
        f"{os.fspath(path)} exists and would be replaced. Change `{parameter}`, or pass `overwrite=True`.",
        code="output_exists",
        parameter=parameter,
        value=os.fspath(path),
    )


@contextmanager
def write_atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of an owner-only temporary file that replaces `path` if the block succeeds.

    On Linux the file has no directory entry until it is complete, so a killed process leaves nothing.
    Elsewhere it is a visible file beside `path`, which the next write to `path` deletes. Use the
    yielded path only to open the file: its name and extension are arbitrary.

    Raises:
        InputError: `path` is not a regular file, or the operating system reports an error.
    """
    target = expand_user_path(path).resolve()
    prefix = target.name[:50]
    partial_path = target.with_name(f"{prefix}.{secrets.token_hex(4)}{_PARTIAL_SUFFIX}") if prefix else target
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        for stale_path in target.parent.glob(f"{glob.escape(prefix)}.????????{_PARTIAL_SUFFIX}"):
            stale_path.unlink(missing_ok=True)
        try:
            with _create_file(partial_path) as temporary_path:
                yield temporary_path
                with temporary_path.open("rb+") as stream:
                    os.fsync(stream.fileno())
            partial_path.replace(target)
        finally:
            partial_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}.", code="unwritable_file", value=str(path)
        ) from error


@contextmanager
def _create_file(path: Path) -> Iterator[Path]:
    """Yield a path to a new file, which is linked at `path` as late as the file system allows."""
    descriptor = None
    if hasattr(os, "O_TMPFILE") and _DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
    if descriptor is None:
        path.touch(mode=0o600, exist_ok=False)
        yield path
        return
    try:
        yield _DESCRIPTOR_DIRECTORY / str(descriptor)
        os.link(_DESCRIPTOR_DIRECTORY / str(descriptor), path, follow_symlinks=True)
    finally:
        os.close(descriptor)


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `table` atomically, without its index, in the format that the extension of `path` denotes.

    The formats are CSV (the default) and TSV, either of them gzipped, xlsx and Parquet. Except in
    Parquet, formulas get a leading apostrophe and control characters are escaped.

    Raises:
        InputError: The extension denotes another format, or the file cannot be written.
    """
    extension = get_extension(path)
    file_format = FORMAT_BY_EXTENSION.get(extension, "text")
    if file_format != "text" and (is_gzip_path(path) or extension not in (".xlsx", ".parquet", ".pq")):
        raise InputError(
            f"{path} cannot be written in that format. Use .csv, .csv.gz, .tsv, .xlsx or .parquet.",
            code="unsupported_format",
            value=str(path),
        )
    table = table.reset_index(drop=True)
    with write_atomic_file(path) as temporary_path, temporary_path.open("wb") as stream:
        if file_format == "parquet":
            # Arrow rejects an object column of mixed types.
            mixed_columns = [name for name, column in table.items() if column.dtype == object]
            table = table.astype(dict.fromkeys(mixed_columns, "str"))
            table.attrs = {}
            pq.write_table(pa.Table.from_pandas(table, preserve_index=False), stream)
            return
        names = _escape_formulas(pa.array(map(str, table.columns), pa.large_string()))
        if file_format == "xlsx":
            cells = {
                index: column
                if column.dtype.kind in "biufmM"
                else pd.Series(_escape_formulas(arrow_text.convert_to_text(column)), dtype="str")
                for index, (_, column) in enumerate(table.items())
            }
            table = pd.DataFrame(cells).set_axis(names.to_pylist(), axis="columns")
            table.to_excel(stream, index=False, freeze_panes=(1, 0), engine="openpyxl")
            return
        with gzip.GzipFile(Path(path).name, "wb", fileobj=stream) if is_gzip_path(path) else stream as output:
            output.writelines(_generate_lines(table, names, "\t" if extension == ".tsv" else ","))


def _generate_lines(table: pd.DataFrame, names: pa.Array, separator: str) -> Iterator[bytes]:
    columns = [arrow_text.convert_to_array(column) for _, column in table.items()]
    can_be_formula = [dtype.kind not in "biufmM" for dtype in table.dtypes]
    # Without a byte order mark, Excel decodes UTF-8 as the system code page.
    texts = map(arrow_text.get_bytes, filter(arrow_text.is_text, [names, *columns]))
    if any(np.frombuffer(text, np.uint8).max(initial=0) > 0x7F for text in texts):
        yield codecs.BOM_UTF8
    yield separator.join(_format_fields(names, separator).to_pylist()).encode()
    for start in range(0, len(table), _CHUNK_ROWS):
        chunks = (each[start : start + _CHUNK_ROWS] for each in columns)
        first, *others = (
            _format_fields(_escape_formulas(chunk) if is_escaped else chunk, separator)
            for chunk, is_escaped in zip(chunks, can_be_formula, strict=True)
        )
        # Starting each row with the line break saves a second copy of the whole row.
        first = arrow_text.concatenate_text("\n", first)
        yield arrow_text.get_bytes(arrow_text.concatenate_text(first, *others, separator=separator))
    yield b"\n"


def _format_fields(values: pa.Array, separator: str) -> pa.Array:
    def quote(text: pa.Array) -> pa.Array:
        return arrow_text.concatenate_text('"', pc.replace_substring(text, '"', '""'), '"', keep_nulls=True)

    if not arrow_text.is_text(values):
        return values.cast(pa.large_string())
    return arrow_text.replace_masked(values, arrow_text.mask_containing(values, f'"\n{separator}'), quote)


def escape_character(character: re.Match[str]) -> str:
    r"""Return the escape sequence of a matched character, such as \x1b."""
    return ascii(character[0])[1:-1]


def _escape_formulas(text: pa.Array) -> pa.Array:
    def escape(values: pa.Array) -> pa.Array:
        text = pd.Series(values, dtype="str").str.replace(r"\r\n?", "\n", regex=True)
        text = text.str.replace(_CONTROL_PATTERN, escape_character, regex=True)
        is_formula = text.str.match(_FORMULA_PATTERN) & ~text.str.fullmatch(_NEGATIVE_NUMBER_PATTERN)
        return arrow_text.convert_to_text(text.mask(is_formula, "'" + text))

    mask = arrow_text.mask_starting_with(text, _FORMULA_INITIALS)
    mask |= arrow_text.mask_containing(text, _CONTROL_CHARACTERS)
    return arrow_text.replace_masked(text, mask, escape, f"^{_FORMULA_PATTERN}|{_CONTROL_PATTERN}")
