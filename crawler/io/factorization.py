"""Numbers the distinct ids of an edge list, which dominates the time to read a large one."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_MAX_HASHED_BYTES = 128
_BATCH_ROWS = 1 << 15
"""A batch's words stay in the CPU cache."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def factorize_ids(ids: pd.Series[str]) -> tuple[NDArray[np.int32], Any]:
    """Return each id's index among the distinct ids, and those as an Arrow array. `ids` must be trimmed.

    Arrow's hash table waits for several cache misses per row. Vectorized hashing overlaps them: each
    bucket gets one id, every row is compared with its bucket's id, and Arrow encodes only the collisions.
    """
    values = pa.chunked_array(pa.array(ids))
    max_length = pc.max(pc.binary_length(values)).as_py()
    if max_length > _MAX_HASHED_BYTES:
        encoded = values.dictionary_encode().combine_chunks()
        return encoded.indices.to_numpy(), encoded.dictionary
    word_count, bucket_count = -(-max_length // 8), len(values) // 2 + 1
    batches = [slice(start, start + _BATCH_ROWS) for start in range(0, len(values), _BATCH_ROWS)]

    codes = np.empty(len(values), np.int32)
    row_by_bucket = np.full(bucket_count, -1, np.int32)
    for batch in batches:
        codes[batch] = _compute_buckets(_convert_to_words(values[batch], word_count), bucket_count)
    row_by_bucket[codes] = np.arange(len(values), dtype=np.int32)
    is_selected = np.zeros(len(values), bool)
    is_selected[row_by_bucket[row_by_bucket >= 0]] = True
    unique_ids = values.filter(is_selected)
    code_by_bucket = np.empty(bucket_count, np.int32)
    code_by_bucket[codes[is_selected]] = np.arange(len(unique_ids))
    codes = code_by_bucket[codes]

    unique_words = _convert_to_words(unique_ids, word_count)
    is_collision = np.zeros(len(values), bool)
    for batch in batches:
        differs = unique_words.take(codes[batch], axis=0) != _convert_to_words(values[batch], word_count)
        is_collision[batch][np.flatnonzero(differs) // word_count] = True
    collisions = values.filter(is_collision).combine_chunks().dictionary_encode()
    codes[is_collision] = len(unique_ids) + collisions.indices.to_numpy()
    return codes, pa.concat_arrays([*unique_ids.chunks, collisions.dictionary])


def _convert_to_words(strings: Any, word_count: int) -> NDArray[np.uint64]:
    """Return the bytes of `strings`, padded with spaces, with shape (len(strings), word_count)."""
    padded = pc.ascii_rpad(strings.combine_chunks(), 8 * word_count)
    return np.frombuffer(padded.buffers()[-1], np.uint64, len(strings) * word_count).reshape(-1, word_count)


def _compute_buckets(words: NDArray[np.uint64], bucket_count: int) -> NDArray[np.integer]:
    hashes = np.zeros(len(words), np.uint64)
    for column in words.T:
        hashes ^= column
        hashes ^= hashes >> 32
        hashes *= _HASH_MULTIPLIER
    return (hashes >> 32) * np.uint64(bucket_count) >> 32
