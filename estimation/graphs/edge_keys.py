"""Undirected edges as single integers, which sort and compare much faster than pairs."""

import numpy as np

from ..arrays import Ints

INDEX_BITS = 32
"""Bits for each endpoint. Node indices must be in [0, 2**31)."""


def encode_edge_keys(edges: Ints) -> Ints:
    """Return one int64 key for each row of `edges`, shape (edge_count, 2).

    The key ignores the order of the endpoints, and keys sort like (smaller, larger) pairs.
    """
    first, second = edges.T
    keys: Ints = np.minimum(first, second).astype(np.int64) << INDEX_BITS | np.maximum(first, second)
    return keys


def decode_edge_keys(keys: Ints) -> Ints:
    """Return the (smaller, larger) endpoints of each key, shape (edge_count, 2)."""
    return np.column_stack([keys >> INDEX_BITS, keys & ((1 << INDEX_BITS) - 1)])
