"""Reads from a source into the crawl state, within the budgets.

Negative responses are permanent once stored: an unknown account, a list without a known tie, a denied tie.
From an API, one is accepted only while the source still repeats an earlier positive response, the control.

| Suspect response | Control |
|---|---|
| A list that is empty, ends at a page boundary or is far below its count | A longer list |
| An unknown account, or a list without a known tie | 70% of a stored list |
| Denied pair checks with no confirmed tie after them | A known tie |
| The first response after a resume | 70% of one of five stored lists; otherwise the crawl stops |
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import batched

from ..errors import SourceError, StopCrawl
from ..http.request_context import REQUEST_ACCOUNT, RequestFailedError
from ..models import DEFAULT_MAX_LIST, Settings
from ..sources.base import Account, Listing, Source
from ..sources.validation import MAX_CONTROLS, MAX_READS, wait_until_consistent
from .crawl_state import CrawlState

MAX_UNVERIFIED_DENIALS = 10
_MIN_CONTROL_RECALL = 0.7
"""The fraction of a stored list that must still be listed. Another network with the same ids has far less."""
_YIELD_INTERVAL_SECONDS = 0.005
_MAX_FAILURE_BURST = 5
_MAX_FAILURE_RATE = 0.1
"""Failing accounts per fetch. Above this rate, after a burst, the fault is taken to be the server's."""


class FailureAllowance:
    """Limits the accounts that may be skipped because their requests fail."""

    def __init__(self) -> None:
        self._remaining = float(_MAX_FAILURE_BURST)

    def record_successes(self, count: int = 1) -> None:
        self._remaining = min(self._remaining + count * _MAX_FAILURE_RATE, _MAX_FAILURE_BURST)

    def record_failure(self, source: Source, account_id: str, error: RequestFailedError) -> None:
        """Report that the account is skipped, or raise `error` if too many have been."""
        if self._remaining < 1:
            raise error
        self._remaining -= 1
        source.crawl_context.report(f"Skipping {account_id!r}: its requests fail while others succeed.")


class Fetcher:
    """The only route from a sampler to the source."""

    def __init__(self, source: Source, state: CrawlState, settings: Settings) -> None:
        self.source = source
        self.state = state
        self.validates = source.retry_policy is not None
        self._max_list = settings.source.max_list if settings.source else DEFAULT_MAX_LIST
        self._max_accounts = settings.budget.accounts or math.inf
        self._pending_fetches: dict[int, asyncio.Event] = {}
        self._needs_identity_check = self.validates and bool(state.lists) and source.fingerprint is None
        self._identity_lock = asyncio.Lock()
        self._has_several_chains = settings.chains > 1
        self._next_yield_at = 0.0
        self._failure_allowance = FailureAllowance()

    async def call_source[T](self, call: Callable[[], Awaitable[T]]) -> T:
        """Return the result of one call of the source, charged to the request budget."""
        if not self.source.counts_requests:
            await self._record_request()
        elif self._needs_identity_check:
            await self._require_same_network()
        return await call()

    async def _record_request(self) -> None:
        """Count a call of a source that may never yield to the event loop, and yield in its place."""
        self.source.crawl_context.counter.record_request()
        # Chains take turns, or one would spend the whole budget. A single one yields only for the writer.
        if self._has_several_chains or time.monotonic() >= self._next_yield_at:
            await asyncio.sleep(0)
            self._next_yield_at = time.monotonic() + _YIELD_INTERVAL_SECONDS

    def require_account_budget(self, count: int = 1) -> None:
        """Raise StopCrawl unless `count` more accounts may be fetched."""
        if self.state.progress.fetched + len(self._pending_fetches) + count > self._max_accounts:
            raise StopCrawl("the account budget is spent")

    async def fetch_list(self, serial: int, tied_serial: int | None = None) -> None:
        """Record an account's list or closure, unless known. `tied_serial` is known to be tied to it."""
        while pending := self._pending_fetches.get(serial):
            await pending.wait()
        if self.state.is_fetched(serial):
            return
        self.require_account_budget()
        self._pending_fetches[serial] = asyncio.Event()
        try:
            await self._isolate_failures(serial, partial(self._fetch_listing, serial, tied_serial))
        finally:
            self._pending_fetches.pop(serial).set()

    async def check_ties(self, serial: int, entries: Sequence[int]) -> None:
        """Record pair checks of `entries` in order, up to the first batch that confirms a tie."""
        await self._isolate_failures(serial, partial(self._check_until_confirmed, serial, entries))

    async def _fetch_listing(self, serial: int, tied_serial: int | None) -> None:
        state, source, account_id = self.state, self.source, self.state.ids[serial]
        if state.is_fetched(serial):
            return
        is_checkable = self.validates and tied_serial is not None and state.is_requestable(tied_serial)
        tied_id = state.ids[tied_serial] if is_checkable and tied_serial is not None else None
        previous = None
        for _ in range(MAX_READS):
            listing = await self.call_source(partial(self._request_listing, account_id))
            outcome = listing.account.closed, len(listing.entries)
            if not self.validates or outcome == previous or not _is_suspect(listing, tied_id):
                break
            previous = outcome if await self._wait_for_controls() else None
            source.invalidate_cache(account_id)
        if tied_id is not None and not (listing.account.closed or listing.entries):
            listing = Listing(Account(account_id, closed=source.hidden_list_reason))
        state.record_listing(serial, listing, self._max_list, in_order=source.lists_in_order)
        self._failure_allowance.record_successes()

    async def _check_until_confirmed(self, serial: int, entries: Sequence[int]) -> None:
        state, source = self.state, self.source
        # One faulty response could deny a whole batch, and repeating it costs one request.
        should_repeat = min(len(entries), source.pair_batch) >= MAX_UNVERIFIED_DENIALS
        while True:
            entries = [entry for entry in entries if state.needs_check(serial, entry)]
            results: list[bool] = []
            for batch in batched((state.ids[entry] for entry in entries), source.pair_batch, strict=False):
                with REQUEST_ACCOUNT.set(state.ids[serial]):
                    answers = await self.call_source(
                        partial(source.check_ties, state.ids[serial], list(batch))
                    )
                results += [bool(answer) for answer, _ in zip(answers, batch, strict=True)]
                if any(results):
                    break
            if any(results) or not (results and self.validates):
                break
            if await source.verify_pair_checks() and not should_repeat:
                break
            should_repeat = False
        for entry, is_tie in zip(entries, results, strict=False):
            state.record_check(serial, entry, is_tie)

    async def _request_listing(self, account_id: str) -> Listing:
        with REQUEST_ACCOUNT.set(account_id):
            return await self.source.fetch(account_id)

    async def _isolate_failures(self, serial: int, operation: Callable[[], Awaitable[None]]) -> None:
        """Retry `operation` through outages, and exclude each account that fails while the controls pass."""
        unexplained_count = 0
        while True:
            try:
                return await operation()
            except RequestFailedError as error:
                if not self.validates or not self.state.select_controls(1, error.account_id):
                    raise
                if not await self._wait_for_controls(error.account_id):
                    continue
                for account_id in dict.fromkeys(filter(None, (error.account_id, self.state.ids[serial]))):
                    if not self.state.is_excluded(account_id) and await self._fails_alone(account_id):
                        self._exclude_account(account_id, error)
                        break
                else:
                    unexplained_count += await self.source.verify_pair_checks()
                    if unexplained_count >= MAX_READS:
                        raise

    async def _fails_alone(self, account_id: str) -> bool:
        self.source.invalidate_cache(account_id)
        try:
            await self._request_listing(account_id)
        except RequestFailedError as error:
            return error.account_id == account_id and await self._wait_for_controls(account_id)
        return False

    def _exclude_account(self, account_id: str, error: RequestFailedError) -> None:
        if not self.state.is_excluded(account_id):
            self._failure_allowance.record_failure(self.source, account_id, error)
            self.state.exclude_failing_account(account_id)

    async def _require_same_network(self) -> None:
        async with self._identity_lock:
            if self._needs_identity_check and not await self._check_controls():
                raise SourceError(
                    "The source no longer returns the lists that this study stored: it serves another "
                    "network, or is faulty. Check the server, the token and any TOML description, then "
                    "run again, or begin a new study.",
                    code="source_changed",
                )
            self._needs_identity_check = False

    async def _wait_for_controls(self, suspect_id: str | None = None) -> bool:
        async def check_controls() -> bool:
            try:
                return await self._check_controls(suspect_id)
            except RequestFailedError as error:
                if error.code != "server_error":
                    raise
                return False

        return await wait_until_consistent(
            self.source, check_controls, "no longer returns the lists that this study stored"
        )

    async def _check_controls(self, suspect_id: str | None = None) -> bool:
        """Return whether any of a few stored lists is still served. Raise if every request fails."""
        controls, errors = self.state.select_controls(MAX_CONTROLS, suspect_id), []
        for account_id, expected_ids in controls:
            self.source.invalidate_cache(account_id)
            try:
                listing = await self._request_listing(account_id)
            except RequestFailedError as error:
                errors.append(error)
                continue
            listed_ids = {entry.id for entry in listing.entries}
            if len(expected_ids & listed_ids) >= _MIN_CONTROL_RECALL * len(expected_ids):
                return True
        if errors and len(errors) == len(controls):
            raise errors[0]
        return not controls


def _is_suspect(listing: Listing, tied_id: str | None) -> bool:
    if listing.account.closed:
        return listing.account.closed == "gone"
    return tied_id is not None and all(entry.id != tied_id for entry in listing.entries)
