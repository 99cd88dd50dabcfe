"""A hashing tokenizer for any script.

It is vectorized over the code points of a batch, since a regular expression takes minutes on a million
Chinese texts.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Ints

_HASH_BITS = 18
HASH_BUCKETS = 2**_HASH_BITS
MAX_CHARACTERS = 5_000
_STEM_LENGTH = 6
_SEPARATOR, _LETTER, _SYMBOL, _UNSPACED = range(4)
# Thai and Lao, Myanmar, Khmer, kana, Han, Hangul and rare Han: a run of these is not one word.
_UNSPACED_RANGES = [
    (0x0E00, 0x0F00),
    (0x1000, 0x10A0),
    (0x1780, 0x1800),
    (0x3040, 0x3100),
    (0x3400, 0xA000),
    (0xAC00, 0xD7B0),
    (0x20000, 0x40000),
]
_VARIATION_SELECTORS = slice(0xFE00, 0xFE10)
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
_BATCH_SIZE = 1_000
"""A text's index in its batch and a bucket must fit in an int32 together."""


def tokenize_texts(texts: Sequence[str]) -> csr_array[np.float32]:
    """Return token indicators, shape (texts, HASH_BUCKETS), ignoring case and Unicode form.

    Tokens are words, the first six letters of longer words, and symbols such as emoji. In scripts
    written without spaces they are each character and each pair.
    """
    batches = [
        _tokenize_batch(texts[start : start + _BATCH_SIZE])
        for start in range(0, max(len(texts), 1), _BATCH_SIZE)
    ]
    buckets, counts = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    starts = np.append(0, counts.cumsum())
    return csr_array(
        (np.ones(len(buckets), dtype=np.float32), buckets, starts), shape=(len(texts), HASH_BUCKETS)
    )


def _tokenize_batch(texts: Sequence[str]) -> tuple[Ints, Ints]:
    """Return each text's sorted distinct buckets, concatenated, and their count by text."""
    normalized = [unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold() + " " for text in texts]
    codes = np.frombuffer("".join(normalized).encode("utf-32-le", "surrogatepass"), dtype="<u4")
    text_indices = np.arange(len(texts), dtype=np.int32).repeat(list(map(len, normalized)))
    classes = _get_character_classes().take(codes)

    starts, ends = np.flatnonzero(np.diff(classes == _LETTER, prepend=False)).reshape(-1, 2).T
    long_starts = starts[ends - starts > _STEM_LENGTH]
    singles = np.flatnonzero(classes >= _SYMBOL)
    pairs = np.flatnonzero((classes[:-1] == _UNSPACED) & (classes[1:] == _UNSPACED))
    starts = np.concatenate([starts, long_starts, singles, pairs])
    ends = np.concatenate([ends, long_starts + _STEM_LENGTH, singles + 1, pairs + 2])

    # A polynomial hash modulo 2^64: the hash of any substring is a difference of two prefix sums.
    powers, inverses = _get_hash_powers(len(codes).bit_length())
    sums = np.zeros(len(codes) + 1, dtype=np.uint64)
    np.cumsum(codes * powers[: len(codes)], out=sums[1:])
    hashes = (sums[ends] - sums[starts]) * inverses[starts] * _HASH_BASE
    keys = np.sort(text_indices[starts] << _HASH_BITS | (hashes >> 64 - _HASH_BITS).astype(np.int32))
    keys = keys[np.diff(keys, prepend=np.int32(-1)) > 0]
    bounds = keys.searchsorted(np.arange(len(texts) + 1, dtype=np.int32) << _HASH_BITS)
    return keys & HASH_BUCKETS - 1, np.diff(bounds)


@cache
def _get_character_classes() -> Ints:
    """Return the class of each code point. Combining marks count as letters, to stay in their word."""
    by_category = {"L": _LETTER, "M": _LETTER, "N": _LETTER, "S": _SYMBOL}
    classes = np.full(0x110000, _SEPARATOR, dtype=np.uint8)
    classes[:0x20000] = [
        by_category.get(unicodedata.category(chr(code))[0], _SEPARATOR) for code in range(0x20000)
    ]
    for first, last in _UNSPACED_RANGES:
        classes[first:last] = _UNSPACED
    classes[_VARIATION_SELECTORS] = _SEPARATOR
    return classes


@lru_cache(maxsize=4)
def _get_hash_powers(bits: int) -> Ints:
    """Return the first 2^bits powers of the hash's base, and those of its inverse."""
    bases = np.array([[int(_HASH_BASE)], [pow(int(_HASH_BASE), -1, 2**64)]], dtype=np.uint64)
    return bases.repeat(2**bits, axis=1).cumprod(axis=1)
