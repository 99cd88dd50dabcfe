"""The lists that a walk has read, in flat arrays, since a Python object for each takes far more memory."""

from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from adjustedwalk.estimation.arrays import Bools, Ints

from ..storage.base import ListArrays

_NO_LIST = 2**31 - 1
_MAX_SCANNED_LENGTH = 100
"""Beyond this length, numpy searches a list faster than Python does."""


class ListTable:
    """Maps an account's serial to its entries. A list's rank is its index in the order of insertion."""

    def __init__(self) -> None:
        self._entries = array("i")
        self._offsets = array("q", [0])
        self._owners = array("i")
        self._rank_by_serial = array("i")

    def load_lists(self, stored: ListArrays) -> None:
        """Fill an empty table."""
        self._entries.frombytes(stored.entries.astype(np.intc).tobytes())
        self._offsets.extend(np.cumsum(stored.length).tolist())
        self._owners.extend(stored.account.tolist())
        self._reserve_serial(int(stored.account.max(initial=0)))
        np.asarray(self._rank_by_serial)[stored.account] = np.arange(len(stored.account))

    def add_list(self, serial: int, entries: array[int]) -> None:
        if serial >= len(self._rank_by_serial):
            self._reserve_serial(serial)
        self._rank_by_serial[serial] = len(self._owners)
        self._owners.append(serial)
        self._entries += entries
        self._offsets.append(len(self._entries))

    def has_entry(self, serial: int, entry: int) -> bool:
        entries = self[serial]
        return entry in (entries if len(entries) <= _MAX_SCANNED_LENGTH else np.asarray(entries))

    def mark_first_mentions(self, owners: Ints, entries: Ints) -> Bools:
        """Mark the `entries` that had no list when that of the corresponding owner was added."""
        self._reserve_serial(int(entries.max(initial=0)))
        ranks = np.asarray(self._rank_by_serial)
        return ranks[entries] > ranks[owners]

    def __getitem__(self, serial: int) -> Sequence[int]:
        rank = self._rank_by_serial[serial]
        return self._entries[self._offsets[rank] : self._offsets[rank + 1]]

    def __contains__(self, serial: int) -> bool:
        return serial < len(self._rank_by_serial) and self._rank_by_serial[serial] != _NO_LIST

    def __len__(self) -> int:
        return len(self._owners)

    def __reversed__(self) -> Iterator[int]:
        return reversed(self._owners)

    def _reserve_serial(self, serial: int) -> None:
        if serial >= len(self._rank_by_serial):
            self._rank_by_serial += array("i", [_NO_LIST]) * (2 * serial + 1 - len(self._rank_by_serial))
