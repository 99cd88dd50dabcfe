"""Size limits for input files. Each is far above real use, and stops a file that would exhaust memory."""

from adjustedwalk.estimation.errors import InputError

MAX_BYTES = 2_000_000_000
# XML takes far more time and memory per byte than delimited text.
MAX_WORKBOOK_BYTES = 500_000_000
MAX_GRAPHML_BYTES = 200_000_000
MAX_PROSE_BYTES = 1_000_000
MAX_ROW_BYTES = 4_000_000
MAX_COMPRESSION_RATIO = 200
"""Real tables reach about 20."""
MIN_RATIO_CHECK_BYTES = 32_000_000
MAX_ROWS = 50_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000


def check_bytes(origin: str, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise make_limit_error(origin, f"{limit // 1_000_000:,} MB")


def check_decompressed_size(origin: str, compressed_size: int, size: int, limit: int = MAX_BYTES) -> None:
    check_bytes(origin, size, limit)
    if size > max(MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed_size):
        raise make_limit_error(origin, f"{MAX_COMPRESSION_RATIO} times its size when decompressed")


def check_shape(origin: str, row_count: int, column_count: int) -> None:
    for count, limit, unit in (
        (column_count, MAX_COLUMNS, "columns"),
        (row_count, MAX_ROWS, "rows"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise make_limit_error(origin, f"{limit:,} {unit}")


def make_limit_error(origin: str, limit: str) -> InputError:
    return InputError(f"{origin} exceeds the limit of {limit}.", code="input_too_large", value=origin)
