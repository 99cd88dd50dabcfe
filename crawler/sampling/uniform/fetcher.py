"""Concurrent reads for the uniform sampler, with the validation that the walk's `Fetcher` applies.

A missing account or list is accepted only while the source still serves a recent open account, the control.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import batched, chain, islice
from typing import NamedTuple

from adjustedwalk.estimation.designs.uniform.selection import CONTEXT_LIMIT, ListKind, select_entries

from ...http.request_context import REQUEST_ACCOUNT, RequestFailedError
from ...models import FORGOTTEN, FrameExtent, Settings
from ...sources.base import Account
from ...sources.frames import Frame
from ...sources.validation import MAX_CONTROLS, wait_until_consistent
from ..fetcher import FailureAllowance, Fetcher
from ..sampler import run_concurrently
from .readers import MeasuredAccount, create_reader

type _ReadAccounts = Callable[[Sequence[str]], Awaitable[list[MeasuredAccount]]]


class Unit(NamedTuple):
    """An account of the frame, with the index of its window and its zero-based number.

    The number would identify a forgotten account, so it is not stored. The second pass needs neither.
    """

    measured: MeasuredAccount
    window: int = 0
    number: int = 0


class ListResult(NamedTuple):
    """`selected_count` of `length` entries were selected, and `edge_ids` of those are edges."""

    length: int = -1
    selected_count: int = 0
    edge_ids: Sequence[str] = ()
    context: Sequence[Account] = ()


class SelectedLists(NamedTuple):
    """A round's lists of one kind. `unread` indexes its units whose list is not yet read in full."""

    owners: Sequence[Unit]
    probabilities: Sequence[float]
    results: Sequence[ListResult]
    unread: Sequence[int] = ()


class SampleFetcher:
    """Reads windows, profiles and lists. It stores nothing, so an incomplete round leaves no trace."""

    def __init__(self, fetcher: Fetcher, frame: Frame, settings: Settings) -> None:
        self.reader = create_reader(fetcher, frame)
        self._frame = frame
        self._source, self._state, self._validates = fetcher.source, fetcher.state, fetcher.validates
        self._settings = settings
        self._failure_allowance = FailureAllowance()
        self._failing_ids: set[str] = set()
        self._known_ties: deque[tuple[str, str]] = deque(maxlen=MAX_CONTROLS)
        stored_ids = (self._state.ids[serial] for serial in self._state.iterate_requestable())
        self._control_ids = deque(islice(stored_ids, MAX_CONTROLS), maxlen=MAX_CONTROLS)

    def attach_to_source(self) -> None:
        """Give the source's own validation this sample's ties and failing accounts."""
        self._source.crawl_context = replace(
            self._source.crawl_context,
            is_excluded=self._is_excluded,
            get_known_ties=lambda: list(self._known_ties),
        )

    async def read_windows(self, extent: FrameExtent, ranges: Sequence[range], first: int) -> list[Unit]:
        """Return the accounts, open or closed, of the windows with indices from `first`."""
        shifted = [range(extent.first + numbers.start, extent.first + numbers.stop) for numbers in ranges]
        positions = {
            account_id: (window, number - extent.first)
            for window, records in enumerate(await self._map(self._frame.read_window, shifted), first)
            for number, account_id in records
            if account_id is not None
        }
        accounts = await self.read_accounts(positions)
        return [Unit(accounts[account_id], *position) for account_id, position in positions.items()]

    async def read_accounts(
        self, account_ids: Iterable[str], *, are_entries: bool = False
    ) -> dict[str, MeasuredAccount]:
        """Return a result for each of the distinct `account_ids`."""
        results, requested_ids = {}, []
        for account_id in account_ids:
            if self._is_excluded(account_id):
                stored_reason = self._state.closed.get(self._state.serials.get(account_id, -1), FORGOTTEN)
                reason = "incomplete" if account_id in self._failing_ids else stored_reason
                results[account_id] = MeasuredAccount(Account(account_id, closed=reason))
            else:
                requested_ids.append(account_id)
        read = self.reader.read_entry_accounts if are_entries else self.reader.read_accounts
        read_batch = partial(self._read_batch, read)
        batches = await self._map(read_batch, [*batched(requested_ids, self.reader.batch_size, strict=False)])
        suspects = [
            [measured.account.id for measured in batch]
            for batch in batches
            if self._validates and all(measured.account.closed == "gone" for measured in batch)
        ]
        if suspects and self._control_ids:
            await self._wait_for_controls()
            batches += await self._map(read_batch, suspects)
        return results | {measured.account.id: measured for measured in chain.from_iterable(batches)}

    async def read_lists(self, units: Sequence[Unit], kind: ListKind, limit: int | None) -> list[ListResult]:
        """Return the edges among up to `limit` random entries of each unit's list."""
        return await self._map(partial(self._read_list_isolated, kind, limit), units)

    async def read_context_pages(self, accounts: Sequence[Account]) -> dict[str, Sequence[Account]]:
        """Return by id some open accounts that each follows. A failed page is empty, which biases nothing."""

        async def read_page(account: Account) -> Sequence[Account]:
            with suppress(RequestFailedError), REQUEST_ACCOUNT.set(account.id):
                entries = await self.reader.read_context_page(account)
                return self._select_context(Unit(MeasuredAccount(account)), entries)
            return ()

        return dict(zip((each.id for each in accounts), await self._map(read_page, accounts), strict=True))

    async def _map[Item, Result](
        self, function: Callable[[Item], Awaitable[Result]], items: Sequence[Item]
    ) -> list[Result]:
        """Return the results in order, with at most `chains` calls in flight."""
        results: dict[int, Result] = {}
        pending = enumerate(items)

        async def run_worker() -> None:
            for index, item in pending:
                results[index] = await function(item)

        await run_concurrently(run_worker() for _ in range(self._settings.chains))
        return [results[index] for index in range(len(items))]

    async def _read_batch(self, read: _ReadAccounts, account_ids: Sequence[str]) -> list[MeasuredAccount]:
        try:
            with REQUEST_ACCOUNT.set(account_ids[0]):
                results = await read(account_ids)
        except RequestFailedError as error:
            if not self._validates:
                raise
            if not await self._wait_for_controls():
                return await self._read_batch(read, account_ids)
            if middle := len(account_ids) // 2:
                first_half = await self._read_batch(read, account_ids[:middle])
                return first_half + await self._read_batch(read, account_ids[middle:])
            self._exclude_failing_account(account_ids[0], error)
            return [MeasuredAccount(Account(account_ids[0], closed="incomplete"))]
        self._failure_allowance.record_successes(len(results))
        self._control_ids += (each.account.id for each in results if self._check_open(each.account))
        return results

    async def _read_list_isolated(self, kind: ListKind, limit: int | None, unit: Unit) -> ListResult:
        """Retry through outages. An account that fails alone is skipped as an entry, or has no list."""
        account = unit.measured.account
        while not (account.closed or account.id in self._failing_ids):
            try:
                with REQUEST_ACCOUNT.set(account.id):
                    return await self._read_list(kind, limit, unit)
            except RequestFailedError as error:
                if not self._validates or error.account_id in self._failing_ids - {account.id}:
                    raise
                if await self._wait_for_controls():
                    self._exclude_failing_account(error.account_id or account.id, error)
        return ListResult()

    async def _read_list(self, kind: ListKind, limit: int | None, unit: Unit) -> ListResult:
        account = unit.measured.account
        listing = await self.reader.read_list(account, kind)
        if listing.account.closed == "gone" and self._validates:
            await self._wait_for_controls()
            listing = await self.reader.read_list(account, kind)
        if listing.account.closed:
            return ListResult()
        length, edges = self._select_entries(unit, listing.entries, limit)
        if not listing.confirmed:
            edges = await self.reader.filter_ties(account, edges)
        if kind == "ties" and edges:
            self._known_ties.appendleft((account.id, edges[0].id))
        context = self._select_context(unit, self.reader.get_context(listing)) if limit else ()
        return ListResult(length, min(length, limit or length), [edge.id for edge in edges], context)

    def _select_context(self, unit: Unit, entries: Sequence[Account]) -> Sequence[Account]:
        return self._select_entries(unit, [entry for entry in entries if entry.profile], CONTEXT_LIMIT)[1]

    def _select_entries(
        self, unit: Unit, listed: Sequence[Account], limit: int | None
    ) -> tuple[int, Sequence[Account]]:
        """Return the number of open entries in the frame, and a random `limit` of them unless excluded."""
        entries = {
            entry.id: entry for entry in listed if self._check_open(entry) and self._frame.contains(entry.id)
        }
        entries.pop(unit.measured.account.id, None)
        # Sorted, so that the selection does not depend on the source's pagination.
        entry_ids = list(entries) if self._source.lists_in_order else sorted(entries)
        if limit is not None:
            indices = select_entries(self._settings.seed, unit.number, len(entry_ids), limit).tolist()
            entry_ids = [entry_ids[index] for index in indices]
        return len(entries), [entries[each] for each in entry_ids if not self._is_excluded(each)]

    def _is_excluded(self, account_id: str) -> bool:
        return account_id in self._failing_ids or self._state.is_excluded(account_id)

    def _check_open(self, account: Account) -> bool:
        """Return whether the account is open, and schedule the erasure of a stored one that opted out."""
        if account.closed == "opted_out" and account.id in self._state.serials:
            self._state.withdrawn.add(self._state.serials[account.id])
        return not account.closed

    def _exclude_failing_account(self, account_id: str, error: RequestFailedError) -> None:
        if account_id not in self._failing_ids:
            self._failure_allowance.record_failure(self._source, account_id, error)
            self._failing_ids.add(account_id)

    async def _wait_for_controls(self) -> bool:
        """Wait until the source serves a control, and return whether it did so at once."""
        control_ids = [each for each in reversed(self._control_ids) if each not in self._failing_ids]

        async def check_controls() -> bool:
            for account_id in control_ids:
                self._source.invalidate_cache(account_id)
                try:
                    with REQUEST_ACCOUNT.set(account_id):
                        (measured,) = await self.reader.read_accounts([account_id])
                except RequestFailedError as error:
                    if error.code != "server_error":
                        raise
                    continue
                if measured.account.closed != "gone":
                    return True
            return not control_ids

        symptom = "no longer returns the accounts that this study stored"
        return await wait_until_consistent(self._source, check_controls, symptom)
