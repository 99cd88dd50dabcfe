"""Resolves an input path to its format and to an uncompressed regular file of bounded size."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from adjustedwalk.estimation.errors import InputError

from .formats import FORMAT_BY_EXTENSION, get_extension, is_gzip_path
from .limits import MAX_BYTES, check_bytes, check_decompressed_size
from .options import ReadContext, ReadOptions, format_reading

_REMEDY_BY_FORMAT = {
    "unsupported_graph": "Save it as GraphML or an edge list",
    "unsupported_table": "Save it as CSV",
    "unsupported_archive": "Extract it",
}
_CHUNK_BYTES = 1 << 22


def resolve_format(path: Path, options: ReadOptions) -> str:
    """Return the format that `options` states or the extension denotes, and reject an unsupported one."""
    extension = get_extension(path)
    file_format = options.format or FORMAT_BY_EXTENSION.get(extension, "text")
    if remedy := _REMEDY_BY_FORMAT.get(file_format):
        raise ReadContext(str(path)).make_error(
            "unsupported_format",
            f"cannot be read as a {extension} file",
            f"{remedy} or, if the extension is wrong, pass {format_reading(format='text')}.",
        )
    return file_format


@contextmanager
def open_decompressed(path: Path, limit: int = MAX_BYTES) -> Iterator[IO[bytes]]:
    """Yield a seekable stream of at most `limit` bytes: the file, or the content of a gzip file or pipe."""
    try:
        with path.open("rb") as raw_stream:
            check_bytes(str(path), path.stat().st_size, limit)
            if path.is_file() and not is_gzip_path(path):
                yield raw_stream
                return
            stream = gzip.GzipFile(fileobj=raw_stream) if is_gzip_path(path) else raw_stream
            # The copy has no directory entry, so a killed process leaves no user data behind.
            with stream, tempfile.TemporaryFile() as copy:
                while chunk := stream.read(_CHUNK_BYTES):
                    compressed_size = raw_stream.tell() if raw_stream.seekable() else limit
                    check_decompressed_size(str(path), compressed_size, copy.tell() + len(chunk), limit)
                    copy.write(chunk)
                copy.seek(0)
                yield copy
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise make_format_error(str(path), "gzip", error) from error
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror or error}."
        raise InputError(message, code="unreadable_file", value=str(path)) from error


def make_format_error(origin: str, format_name: str, error: Exception) -> InputError:
    return ReadContext(origin).make_error("malformed_file", f"is not a readable {format_name} file ({error})")
