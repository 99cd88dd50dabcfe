"""Converts cells, data frames and Parquet files to columns of normalized text."""

import unicodedata
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from .decompression import make_format_error
from .limits import check_bytes, check_shape
from .writers import ESCAPED_FORMULA_PATTERN

TEXT_TYPE = pa.large_string()
_WHITESPACE = " \t\r\n\xa0\u2007\u202f\u3000\u200b\ufeff"
_NFC_CANDIDATE_PATTERN = r"[^\x00-\x{2ff}]"
"""NFC changes no text whose code points are all below the first combining accent."""


def normalize_cells(cells: Any) -> Any:
    """Trim an Arrow array's whitespace, compose accents (NFC) and undo the escaping of `write_table`."""
    cells = pc.utf8_trim(cells, _WHITESPACE)
    if pc.string_is_ascii(cells).false_count:
        # macOS stores accents decomposed, which would split one id into two.
        may_change = pc.match_substring_regex(cells, _NFC_CANDIDATE_PATTERN)
        composed = [unicodedata.normalize("NFC", cell) for cell in cells.filter(may_change).to_pylist()]
        cells = pc.replace_with_mask(cells, may_change, pa.array(composed, TEXT_TYPE))
    if pc.starts_with(cells, "'").true_count:
        return pc.replace_substring_regex(cells, ESCAPED_FORMULA_PATTERN, r"\1")
    return cells


def convert_frame_to_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` as trimmed text with rows numbered from 1. A named index becomes a column."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(index_names) if index_names else frame
    columns = {index: _convert_to_text(column).array for index, (_, column) in enumerate(frame.items())}
    text = pd.DataFrame(columns, index=pd.RangeIndex(1, len(frame) + 1))
    return text.set_axis([str(name).strip() for name in frame.columns], axis="columns")


def _convert_to_text(column: pd.Series[Any]) -> pd.Series[str]:
    if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
        return column.astype("str").fillna("").str.strip(_WHITESPACE)
    text = pd.Series(pa.array(column, from_pandas=True).cast(TEXT_TYPE), dtype="str", index=column.index)
    if pd.api.types.is_float_dtype(column):
        # A missing value turns integer ids into floats, which must still format as integers.
        is_integer = (column.abs() < 2**53) & (column.round() == column)
        text[is_integer] = column[is_integer].astype("int64").astype("str")
    return text.fillna("")


def read_parquet(stream: IO[bytes], origin: str) -> pd.DataFrame:
    """Read a Parquet file as text, checking the size limits before each allocation."""
    try:
        metadata = pq.read_metadata(stream)
        check_shape(origin, metadata.num_rows, metadata.num_columns)
        row_groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_bytes(origin, sum(row_group.total_byte_size for row_group in row_groups))
        # A repeated string is stored once, so measure the decoded size before decoding.
        table = pq.ParquetFile(stream, read_dictionary=range(metadata.num_columns)).read()
        chunks = (chunk for column in table.columns for chunk in column.chunks)
        check_bytes(origin, sum(map(_compute_decoded_size, chunks)))
        fields = [
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in table.schema
        ]
        table = table.cast(pa.schema(fields, table.schema.metadata))
        return convert_frame_to_text(table.to_pandas(types_mapper=pd.ArrowDtype))
    except pa.ArrowException as error:
        raise make_format_error(origin, "Parquet", error) from error


def _compute_decoded_size(values: Any) -> int:
    if not pa.types.is_dictionary(values.type):
        return int(values.nbytes)
    return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices), min_count=0).as_py())
