"""Reads a walk's lists from a network in memory by row, without an object or an id lookup for each entry."""

from array import array

import numpy as np

from ..models import Profile, Settings
from ..sources.base import Account, Listing, Source
from .crawl_state import CrawlState
from .fetcher import Fetcher
lazy from ..sources.memory import MemorySource

_UNKNOWN = -1


def create_fetcher(source: Source, state: CrawlState, settings: Settings) -> Fetcher:
    """Return a `NetworkFetcher` where it records exactly what a `Fetcher` would."""
    # The test of `counts_requests` spares an API's crawl the import of pandas and Arrow.
    is_network = not source.counts_requests and type(source) is MemorySource and source.is_sorted
    if is_network and settings.design == "walk" and not state.forgotten:
        assert isinstance(source, MemorySource)
        return NetworkFetcher(source, state, settings)
    return Fetcher(source, state, settings)


class NetworkFetcher(Fetcher):
    """Translates between the network's rows and serials, and reads profiles once for each batch."""

    source: MemorySource

    def __init__(self, source: MemorySource, state: CrawlState, settings: Settings) -> None:
        super().__init__(source, state, settings)
        self._serial_by_row = np.full(len(source.ids), _UNKNOWN, np.intc)
        self._row_by_serial = array("i")
        self._stored_count = len(state.ids)
        self._offsets = np.require(source.ties.indptr, requirements="A").data
        state.read_profiles = self._read_profiles

    async def _fetch_listing(self, serial: int, tied_serial: int | None) -> None:
        await self._record_request()
        state, source = self.state, self.source
        if len(self._row_by_serial) < len(state.ids):
            self._locate_accounts()
        row = self._row_by_serial[serial]
        rows = None if row == _UNKNOWN else source.ties.indices[self._offsets[row] : self._offsets[row + 1]]
        if rows is None or len(rows) > self._max_list:
            account = Account(state.ids[serial], closed="gone" if rows is None else "too_large")
            state.record_listing(serial, Listing(account), self._max_list, in_order=True)
            return
        if serial < self._stored_count:
            state.refresh_profile(serial)
        serials = self._serial_by_row.take(rows)
        if len(new_indices := (serials == _UNKNOWN).nonzero()[0]):
            new_rows, first = rows.take(new_indices), len(state.ids)
            serials[new_indices] = self._serial_by_row[new_rows] = np.arange(first, first + len(new_rows))
            self._row_by_serial.fromlist(row_list := new_rows.tolist())
            state.add_ids(map(source.ids.__getitem__, row_list))
        state.record_entries(serial, array("i", serials.tobytes()), confirmed=True)

    def _locate_accounts(self) -> None:
        """Find the rows of the start accounts, or of those that an earlier run stored."""
        first = len(self._row_by_serial)
        rows = self.source.find_indices(self.state.ids[first:])
        self._row_by_serial.fromlist(rows.tolist())
        self._serial_by_row[rows[rows != _UNKNOWN]] = first + np.flatnonzero(rows != _UNKNOWN)

    def _read_profiles(self, serials: list[int]) -> list[Profile]:
        return self.source.read_profiles(np.asarray(self._row_by_serial)[serials])
