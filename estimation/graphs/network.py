"""A whole network in memory, for the mock API, for crawls of a file and for simulations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..arrays import Ints
from .edge_keys import INDEX_BITS


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """A whole network in memory, as `read_network` and `generate_network` return it.

    Accounts are indexed in lexicographic order of id, so a file's row order has no effect.
    """

    ids: pd.Index[str]
    follows: csr_array[np.bool_]
    """The adjacency matrix, with sorted indices and no loops. Symmetric unless `directed`."""
    directed: bool
    profiles: pd.DataFrame
    """By account: the fields that an API would return."""
    hidden: pd.DataFrame
    """By account: ground truth, which a crawl never receives."""

    @classmethod
    def from_ties(
        cls,
        ties: Ints,
        *,
        profiles: pd.DataFrame,
        hidden: pd.DataFrame,
        ids: pd.Index[str] | None = None,
        directed: bool = False,
    ) -> Network:
        """Build from rows of (source, target) account indices, dropping loops and duplicates."""
        size = len(profiles.index)
        if ids is None:
            ids = pd.Index(np.strings.zfill(np.arange(size).astype(str), len(str(size - 1))), dtype="str")
        # Sorting packed (source, target) keys is faster than scipy's conversion from coordinates.
        source, target = ties.T
        keys = np.empty((1 if directed else 2, len(ties)), np.int64)
        for row, (first, second) in zip(keys, [(source, target), (target, source)], strict=False):
            row[:] = first
            row <<= INDEX_BITS
            row |= second
        keys[:, source == target] = -1
        flat_keys = keys.ravel()
        flat_keys.sort()
        is_kept = flat_keys >= 0
        is_kept[1:] &= flat_keys[1:] != flat_keys[:-1]
        flat_keys = flat_keys[is_kept]
        offsets = np.searchsorted(flat_keys, np.arange(size + 1) << INDEX_BITS).astype(np.int32)
        targets = flat_keys.astype(np.int32)
        follows: csr_array[Any] = csr_array(
            (np.ones(len(targets), dtype=bool), targets, offsets), shape=(size, size)
        )
        return cls(ids=ids, follows=follows, directed=directed, profiles=profiles, hidden=hidden)
