"""The uniform sampler. It drives the rule of `estimation.designs.uniform.selection`, one round at a time."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.designs.uniform.selection import REQUEST_BUDGETS, ListKind, Windows, select_lists
from adjustedwalk.estimation.errors import InputError

from ...errors import StopCrawl
from ...models import FrameExtent, Settings, StoredListSample, StoredRound
from ...sources.base import Account, Source
from ...sources.frames import Frame
from ...storage import documents
from ...storage.base import Store
from ..fetcher import Fetcher
from .context import choose_context_accounts
from .fetcher import SampleFetcher, SelectedLists, Unit
from .state import SampleState
lazy from ...sources.frame_file import read_frame_file

_MIN_ROUND_NUMBERS = 4
_ROUND_FRACTION = 1 / 32
_MAX_ROUND_GROWTH = 4
"""Rounds grow with the sample: a large one fills its batches, and a small one loses little at a stop."""
_MAX_EMPTY_WINDOWS = 300
_MAX_CLOSED_ACCOUNTS = 1000
"""A frame is rejected if this many windows or accounts yield no open account."""


def open_frame(source: Source, settings: Settings) -> Frame | None:
    """Return the user's file of ids, or else the source's own frame if it has one. No request is sent."""
    if settings.source and settings.source.frame:
        return read_frame_file(settings.source.frame, source, settings.source.reading)
    return source.create_frame()


class UniformSampler:
    """A `Sampler` that stores each round atomically, so that the sample is valid wherever it stops."""

    _extent: FrameExtent

    def __init__(self, fetcher: Fetcher, settings: Settings) -> None:
        if (frame := open_frame(fetcher.source, settings)) is None:
            raise InputError(
                "A uniform sample needs a frame, and this source has none. Give a file of account ids "
                "as `frame`, or use `design='walk'`.",
                code="missing_frame",
                parameter="frame",
            )
        self._frame, self._settings, self._crawl_state = frame, settings, fetcher.state
        self._counter = fetcher.source.crawl_context.counter
        self._fetcher = SampleFetcher(fetcher, frame, settings)
        self._fetcher.attach_to_source()
        self._state = SampleState(fetcher.state)
        self._budgets = REQUEST_BUDGETS[settings.target]
        self._documents: dict[str, object] = {}

    async def start(self, names: Sequence[str]) -> None:
        """Freeze the frame, and sample up to its first account, which proves that it fits the source."""
        self._documents[documents.FRAME] = self._extent = await self._frame.measure_extent()
        progress, max_windows = self._crawl_state.progress, min(self._windows.total, _MAX_EMPTY_WINDOWS)
        with suppress(StopCrawl):
            while not progress.fetched:
                if progress.windows >= max_windows or sum(progress.excluded.values()) >= _MAX_CLOSED_ACCOUNTS:
                    raise InputError(
                        f"{progress.windows:,} draws from the frame found no open account. Check that it "
                        "holds this source's ids, and not handles.",
                        code="frame_without_accounts",
                        parameter="frame",
                    )
                await self._sample_round()

    def resume(self, store: Store) -> None:
        self._extent = documents.load_frame_extent(store)
        for record in store.read_rounds():
            self._state.restore_round(record)

    async def run(self) -> str:
        if self._extent.digest and (await self._frame.measure_extent()).digest != self._extent.digest:
            raise InputError(
                "The frame no longer has the ids that the study began with. Give the original `frame`, or "
                "begin a new study.",
                code="frame_changed",
                parameter="frame",
            )
        while self._state.window_count < self._windows.total:
            await self._sample_round()
        while self._state.second_pass_count < self._windows.total:
            await self._read_remaining_lists()
        return "the whole frame is sampled"

    def take_documents(self) -> Mapping[str, object]:
        pending, self._documents = self._documents, {}
        return pending

    @property
    def _windows(self) -> Windows:
        return Windows(self._extent.size, self._extent.width, self._settings.seed)

    def _choose_round_size(self, window_count: int) -> int:
        """Return a number of windows that does not depend on timing, so that a resumed crawl repeats it."""
        width, batch_size = self._extent.width, self._fetcher.reader.batch_size
        numbers = max(2 * width, batch_size, _MIN_ROUND_NUMBERS, self._settings.chains)
        least = math.ceil(numbers / width)
        return min(max(int(window_count * _ROUND_FRACTION), least), _MAX_ROUND_GROWTH * least)

    async def _sample_round(self) -> None:
        state, reader, budget = self._state, self._fetcher.reader, self._settings.budget
        count = self._choose_round_size(state.window_count)
        if budget.accounts is not None:
            if (remaining := budget.accounts - self._crawl_state.progress.fetched) <= 0:
                raise StopCrawl("the account budget is spent")
            count = min(count, math.ceil(remaining / self._extent.width))
        if budget.requests is not None:
            count = min(count, max(int((budget.requests - self._counter.count) / reader.account_cost), 1))
        ranges = self._windows.get_ranges(state.window_count, count)
        listed = await self._fetcher.read_windows(self._extent, ranges, state.window_count)
        serials = self._crawl_state.serials
        units = [
            unit
            for unit in listed
            if not unit.measured.account.closed
            and serials.get(unit.measured.account.id) not in state.sampled_serials
        ]
        base_requests = len(ranges) * self._frame.window_cost + len(listed) * reader.account_cost
        numbers = np.array([unit.number for unit in units], dtype=np.int64)
        lists, allocations = {}, {}
        for kind in reader.kinds:
            allocation = state.copy_allocation(kind, self._budgets[kind])
            lengths = np.array([unit.measured.get_length(kind) for unit in units], dtype=float)
            costs = np.array([reader.estimate_cost(unit.measured, kind) for unit in units], dtype=float)
            probabilities = allocation.add_round(lengths, costs, base_requests)
            is_selected = select_lists(self._settings.seed, numbers, probabilities)
            owners = [units[index] for index in np.flatnonzero(is_selected).tolist()]
            results = await self._fetcher.read_lists(owners, kind, reader.get_entry_limit(kind))
            is_unread = lengths != 0
            is_unread[is_selected] = [result.selected_count < result.length for result in results]
            lists[kind] = SelectedLists(
                owners, probabilities[is_selected].tolist(), results, np.flatnonzero(is_unread).tolist()
            )
            allocations[str(kind)] = allocation.base_requests, allocation.cost_by_bin
        excluded = Counter(reason for unit in listed if (reason := unit.measured.account.closed))
        if self._frame.has_gaps:
            del excluded["gone"]
        window_count = state.window_count + len(ranges)
        await self._complete_round(units, lists, window_count, 0, allocations, excluded, base_requests)

    async def _read_remaining_lists(self) -> None:
        """Read in full the lists that the first pass skipped or subsampled, for the next few windows."""
        state, ids, total = self._state, self._crawl_state.ids, self._windows.total
        stop = state.second_pass_count
        rows: list[tuple[int, ListKind]] = []
        while stop < total and len(rows) < _MIN_ROUND_NUMBERS * self._settings.chains:
            rows += state.unread.get(stop, ())
            stop += 1
        accounts = await self._fetcher.read_accounts(dict.fromkeys(ids[serial] for serial, _ in rows))
        lists = {}
        for kind in self._fetcher.reader.kinds:
            owners = [Unit(accounts[ids[serial]]) for serial, row_kind in rows if row_kind == kind]
            results = await self._fetcher.read_lists(owners, kind, None)
            lists[kind] = SelectedLists(owners, [0.0] * len(owners), results)
        await self._complete_round([], lists, total, stop, {}, {})

    async def _complete_round(
        self,
        units: Sequence[Unit],
        lists: Mapping[ListKind, SelectedLists],
        window_count: int,
        second_pass_count: int,
        allocations: dict[str, tuple[float, dict[int, float]]],
        excluded: Mapping[str, int],
        base_requests: float = 0.0,
    ) -> None:
        """Read new endpoints' profiles and the context pages, and then record the round without yielding."""
        crawl_state, serials = self._crawl_state, self._crawl_state.serials
        results = [result for selected in lists.values() for result in selected.results]
        accounts = {unit.measured.account.id: unit.measured for unit in units}
        edge_ids = dict.fromkeys(edge_id for result in results for edge_id in result.edge_ids)
        new_ids = [each for each in edge_ids if each not in accounts and not self._is_complete(each)]
        accounts |= await self._fetcher.read_accounts(new_ids, are_entries=True)
        closed_ids = {account_id for account_id, each in accounts.items() if each.account.closed}
        added = [each for key, each in accounts.items() if not (key in closed_ids or self._is_complete(key))]
        pages: dict[str, Sequence[Account]] = {}
        if base_requests and self._fetcher.reader.has_context_pages:
            request_counts = {kind: budget * base_requests for kind, budget in self._budgets.items()}
            new_accounts = {measured.account.id: measured for measured in added}
            chosen = choose_context_accounts(units, lists, new_accounts, request_counts)
            pages = await self._fetcher.read_context_pages(chosen)
        for account in (measured.account for measured in accounts.values()):
            # A list can still show a deleted account, which was then stored as context.
            if account.closed == "gone" and account.id in serials and not self._is_complete(account.id):
                crawl_state.add_account(account)
        for measured in added:
            crawl_state.put_account(measured.account)
        for entry in chain(*(result.context for result in results), *pages.values()):
            if entry.id not in closed_ids:
                crawl_state.add_account(entry)
        record = StoredRound(
            window_count=window_count,
            second_pass_count=second_pass_count,
            request_count=self._counter.count,
            accounts=np.array([serials[unit.measured.account.id] for unit in units], dtype=np.int32),
            windows=np.array([unit.window for unit in units], dtype=np.int64),
            account_count=len(crawl_state.ids),
            added=np.array([serials[measured.account.id] for measured in added], dtype=np.int32),
            tie_lengths=np.array([measured.tie_length for measured in added], dtype=float),
            degrees=np.array([measured.degree for measured in added], dtype=float),
            lists={
                kind: _build_list_sample(selected, pages if kind == "ties" else {}, serials, closed_ids)
                for kind, selected in lists.items()
            },
            allocations=allocations,
            excluded=dict(excluded),
        )
        self._state.record_round(record)

    def _is_complete(self, account_id: str) -> bool:
        return self._crawl_state.serials.get(account_id) in self._state.complete_serials


def _build_list_sample(
    selected: SelectedLists,
    pages: Mapping[str, Sequence[Account]],
    serials: Mapping[str, int],
    closed_ids: set[str],
) -> StoredListSample:
    results = dict(zip((unit.measured.account.id for unit in selected.owners), selected.results, strict=True))
    context = {owner_id: result.context for owner_id, result in results.items()} | dict(pages)

    def build_pairs(id_lists: Mapping[str, Iterable[str]]) -> Ints:
        entry_lists = [[serials[each] for each in ids if each not in closed_ids] for ids in id_lists.values()]
        owners = np.repeat([serials[owner_id] for owner_id in id_lists], list(map(len, entry_lists)))
        return np.array([owners, list(chain.from_iterable(entry_lists))], dtype=np.int32)

    return StoredListSample(
        owner=np.array([serials[owner_id] for owner_id in results], dtype=np.int32),
        probability=np.array(selected.probabilities, dtype=float),
        length=np.array([result.length for result in selected.results], dtype=np.int32),
        selected_count=np.array([result.selected_count for result in selected.results], dtype=np.int32),
        edges=build_pairs({owner_id: result.edge_ids for owner_id, result in results.items()}),
        context=build_pairs({key: [entry.id for entry in entries] for key, entries in context.items()}),
        unread=np.array(selected.unread, dtype=np.int32),
    )
