"""Validates lists against the source's own counts, so that a truncated one never becomes a weight.

Counts exceed lists on working platforms too, so a shortfall only makes a list suspect. It is accepted once a
control list, known to be longer, is still served in full and a second read gives the same length.
"""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Literal

import tenacity

from ..errors import SourceError
from ..http.request_context import REQUEST_ACCOUNT, RequestFailedError
from ..http.responses import NotFoundError
from .api import ApiSource
from .base import Account, Source
from .pagination import AccountClosedError, Page, PagedList, read_pages

type Side = Literal["following", "followers"]

MAX_CONTROLS = 5
"""The number of earlier responses that must all have changed before the source is considered faulty."""
MAX_READS = 4
"""The number of reads after which a response that keeps changing is accepted as it is."""
_HISTORY_LENGTH = 200
_USUAL_QUANTILE = 0.95
_SHORTFALL_MARGIN = 1.5
_MAX_SHORTFALL = 0.5
"""A shortfall is suspect above this, or above the margin times the quantile of the recent ones."""
_PSEUDOCOUNT = 5
_MIN_CONTROL_RATIO = 0.9
_MIN_PAGE_SIZE = 10
_MAX_CONTROL_CANDIDATES = 10


async def wait_until_consistent(source: Source, check: Callable[[], Awaitable[bool]], symptom: str) -> bool:
    """Repeat `check` with backoff until it passes, and return whether it passed at once.

    Raises:
        SourceError: It still fails after the source's outage timeout. The message contains `symptom`.
    """
    policy = source.retry_policy
    if policy is None or await check():
        return True
    source.crawl_context.report(f"Paused: the source {symptom}. Retrying for {policy.outage_timeout:,.0f} s.")
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_result(lambda passed: not passed),
        wait=policy.create_backoff(),
        stop=tenacity.stop_after_delay(policy.outage_timeout),
    )
    try:
        async for attempt in retrying:
            attempt.retry_state.set_result(await check())
    except tenacity.RetryError:
        raise SourceError(
            f"The source {symptom}. These responses were not stored. Check the server, the token and any "
            "TOML description, then run again to resume.",
            code="inconsistent_source",
        ) from None
    return False


def get_count(account: Account, side: Side) -> int | None:
    """Return the length that the profile states for a list, or None."""
    count = account.profile.get(side)
    return int(count) if isinstance(count, int | float) else None


class ListReader:
    """Reads and validates the lists of one source.

    Args:
        source: Supplies the list size limit, the retry policy and the crawl's callbacks.
        read_page: Returns a page, given an account, a side and a cursor.
        get_account: Returns the profile, with counts, of an id.
    """

    def __init__(
        self,
        source: ApiSource,
        read_page: Callable[[Account, Side, Any], Awaitable[Page]],
        get_account: Callable[[str], Awaitable[Account]],
    ) -> None:
        self._source = source
        self._read_page = read_page
        self._get_account = get_account
        self._shortfalls: deque[float] = deque(maxlen=_HISTORY_LENGTH)
        # Grouped by side and by the length's bit count, so that rare long lists stay available.
        self._controls: dict[tuple[Side, int], deque[tuple[int, Account]]] = defaultdict(
            partial(deque, maxlen=MAX_CONTROLS)
        )
        self._max_length = self._observed_page_size = 0

    async def read_list(self, account: Account, side: Side, page_size: int) -> dict[str, Account]:
        """Return the complete list by id.

        Raises:
            AccountClosedError: The list is over the size limit, or its pagination never ends.
            NotFoundError: The account does not exist.
            SourceError: The source truncates lists.
        """
        previous = None
        for _ in range(MAX_READS):
            entries, is_complete, total, _ = await self._read_pages(account, side, self._source.spec.max_list)
            length, count = len(entries), get_count(account, side) if total is None else total
            if length > self._source.spec.max_list:
                raise AccountClosedError("too_large")
            if previous == (length, is_complete) or (
                is_complete and not self._is_suspect(length, count, page_size)
            ):
                break
            is_consistent = await self._verify_controls(account, side, entries, count)
            previous = (length, is_complete) if is_consistent else None
        if not is_complete:
            raise AccountClosedError("incomplete")
        if length:
            self._controls[side, length.bit_length()].append((length, account))
            self._max_length = max(self._max_length, length)
            if count is not None:
                self._shortfalls.append(_compute_shortfall(length, count))
        return entries

    def _is_suspect(self, length: int, count: int | None, page_size: int) -> bool:
        """Whether the list is empty, ends at a possible page boundary, or is unusually far below `count`."""
        if count is not None and length >= count:
            return False
        # A server may clamp the requested page size.
        if length % page_size == 0 or length % (self._observed_page_size or page_size) == 0:
            return True
        if count is None:
            return False
        # Until pagination has been seen to work, the longest list so far may be one clamped page.
        if not self._shortfalls or (not self._observed_page_size and length >= self._max_length):
            return True
        usual = sorted(self._shortfalls)[int(_USUAL_QUANTILE * len(self._shortfalls))]
        return _compute_shortfall(length, count) > min(_SHORTFALL_MARGIN * usual, _MAX_SHORTFALL)

    async def _verify_controls(
        self, account: Account, side: Side, entries: dict[str, Account], count: int | None
    ) -> bool:
        """Wait until the source serves a list longer than `entries`; return whether it did so at once."""
        length = len(entries)
        longer = [
            (control_side, control_length, control)
            for (control_side, _), controls in self._controls.items()
            for control_length, control in controls
            if control_length > length and control.id != account.id
        ]
        # A fault may affect one endpoint only. The shortest controls cost the fewest requests.
        longer = [control for control in longer if control[0] == side] or longer
        longer.sort(key=lambda control: control[1])
        if not longer:
            if length >= _MIN_PAGE_SIZE:
                await self._require_pagination(side, entries, count)
            return True

        async def check_controls() -> bool:
            has_failed = False
            for control_side, expected, control in longer[:MAX_CONTROLS]:
                actual = await self._measure_list(control, control_side, expected)
                if actual is not None and actual > length and actual >= _MIN_CONTROL_RATIO * expected:
                    return True
                has_failed |= actual is not None
            return not has_failed

        return await wait_until_consistent(self._source, check_controls, "returns empty or truncated lists")

    async def _require_pagination(self, side: Side, entries: dict[str, Account], count: int | None) -> None:
        """With no longer list on record, look among `entries` for one, or for others that end alike."""
        length, equal_count = len(entries), 0
        is_excluded = self._source.crawl_context.is_excluded
        candidates = [entry for entry in entries.values() if not (entry.closed or is_excluded(entry.id))]
        candidates.sort(key=lambda entry: -(get_count(entry, side) or 0))
        for entry in islice(candidates, _MAX_CONTROL_CANDIDATES):
            with suppress(NotFoundError, RequestFailedError), REQUEST_ACCOUNT.set(entry.id):
                candidate = await self._get_account(entry.id)
                candidate_count = get_count(candidate, side)
                if not candidate.closed and (candidate_count is None or candidate_count > length):
                    actual = await self._measure_list(candidate, side, length) or 0
                    if actual > length:
                        return
                    equal_count += actual == length
        # Page sizes are multiples of 5.
        if equal_count >= 3 or (length % 5 == 0 and (count or 0) > 2 * length):
            raise SourceError(
                f"{self._source.root.host} ends lists after {length} entries with no next page, although "
                "they appear to be longer. Check the server's pagination, or a description's [paging].",
                code="truncated_lists",
            )

    async def _measure_list(self, account: Account, side: Side, max_length: int) -> int | None:
        """Return the length up to just over `max_length`, or None if the account is unavailable."""
        with suppress(NotFoundError, AccountClosedError, RequestFailedError), REQUEST_ACCOUNT.set(account.id):
            return len((await self._read_pages(account, side, max_length)).entries)
        return None

    async def _read_pages(self, account: Account, side: Side, max_length: int) -> PagedList:
        result = await read_pages(account.id, partial(self._read_page, account, side), max_length=max_length)
        if result.page_size > self._observed_page_size and result.is_complete:
            self._observed_page_size = result.page_size
        return result


def _compute_shortfall(length: int, count: int) -> float:
    """Return the missing fraction. The pseudocount keeps one entry of a short list from being suspect."""
    return max(count - length, 0) / (count + _PSEUDOCOUNT)
