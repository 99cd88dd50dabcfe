"""Vectorized formatting of text with Arrow, for writing millions of rows."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from adjustedwalk.estimation.arrays import Bools, Ints

_BLOCK_BYTES = 2**17


def convert_to_array(column: pd.Series[Any]) -> pa.Array:
    """Return numbers as they are and any other values as text, with nulls for missing values."""
    values = pa.array(column if column.dtype.kind in "iuf" else column.astype("str"))
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values if column.dtype.kind in "iuf" else values.cast(pa.large_string())


def convert_to_text(column: pd.Series[Any]) -> pa.Array:
    """Return the values as a large_string array, with nulls for missing values."""
    return convert_to_array(column).cast(pa.large_string())


def is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_large_string(values.type))


def concatenate_text(*parts: pa.Array | str, separator: str = "", keep_nulls: bool = False) -> pa.Array:
    """Concatenate by row. A null part counts as empty or, with `keep_nulls`, makes the row null."""
    arguments = (
        pa.scalar(each, pa.large_string()) if isinstance(each, str) else each for each in (*parts, separator)
    )
    return pc.binary_join_element_wise(*arguments, null_handling="emit_null" if keep_nulls else "replace")


def get_bytes(text: pa.Array) -> pa.Buffer:
    """Return the concatenated values of a large_string array, without copying them."""
    offsets = _get_offsets(text)
    return text.buffers()[2][offsets[0] : offsets[-1]]


def mask_containing(text: pa.Array, characters: str) -> Bools:
    """Return whether each value has the first UTF-8 byte of any of `characters`.

    That is exact for ASCII characters, and several times as fast as a regular expression.
    """
    offsets, mask = _get_offsets(text), np.zeros(len(text), dtype=bool)
    data, ranges = np.frombuffer(get_bytes(text), np.uint8), _list_byte_ranges(characters)
    for start in range(0, len(data), _BLOCK_BYTES):
        positions = np.flatnonzero(_mask_ranges(data[start : start + _BLOCK_BYTES], ranges))
        mask[offsets.searchsorted(offsets[0] + start + positions, "right") - 1] = True
    return mask


def mask_starting_with(text: pa.Array, characters: str) -> Bools:
    """Return whether each value starts with the first UTF-8 byte of any of `characters`."""
    offsets = _get_offsets(text)
    mask: Bools = np.diff(offsets) > 0
    first_bytes = np.frombuffer(text.buffers()[2], np.uint8)[offsets[:-1][mask]]
    mask[mask] = _mask_ranges(first_bytes, _list_byte_ranges(characters))
    return mask


def replace_masked(
    text: pa.Array, mask: Bools, transform: Callable[[pa.Array], pa.Array], pattern: str | None = None
) -> pa.Array:
    """Apply `transform` to the values in `mask` that also contain the regular expression `pattern`."""
    if pattern and mask.any():
        mask = mask.copy()
        mask[mask] = pc.match_substring_regex(text.filter(mask), pattern).fill_null(False)
    return pc.replace_with_mask(text, mask, transform(text.filter(mask))) if mask.any() else text


def _get_offsets(text: pa.Array) -> Ints:
    return np.frombuffer(text.buffers()[1], np.int64)[text.offset : text.offset + len(text) + 1]


@cache
def _list_byte_ranges(characters: str) -> list[tuple[int, int]]:
    """Return the first UTF-8 bytes of `characters` as (start, stop) ranges."""
    is_first = np.isin(np.arange(256), [character.encode()[0] for character in characters])
    bounds = np.flatnonzero(np.diff(is_first, prepend=False, append=False)).tolist()
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def _mask_ranges(data: Ints, ranges: list[tuple[int, int]]) -> Bools:
    # Comparisons are vectorized, unlike a lookup table. The subtraction wraps around.
    mask = np.zeros(len(data), dtype=bool)
    for start, stop in ranges:
        mask |= data == start if stop == start + 1 else data - start < stop - start
    return mask
