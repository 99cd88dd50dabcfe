"""Sampling frames: numberings of all the accounts of a source, which may have gaps."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from itertools import pairwise

from adjustedwalk.estimation.errors import InputError

from ..errors import SourceError
from ..models import FrameExtent
lazy from .base import Source
lazy from .validation import wait_until_consistent

type FrameRecord = tuple[int, str | None]
"""A number, and the id of the account that it stands for, or None if it stands for none."""

_PAGE_SIZE = 100
_MIN_WINDOW_COUNT = 200
"""A small frame gets narrower windows, since the variance is estimated between windows."""
_SEARCH_GROWTH = 16
_MAX_SEARCH_REQUESTS = 200


class Frame(ABC):
    """Gives each account at most one number.

    Attributes:
        window_cost: The requests for one window.
        has_gaps: Whether it lists ids that never belonged to an account.
    """

    window_cost = 0
    has_gaps = False

    @abstractmethod
    async def measure_extent(self) -> FrameExtent:
        """Return the frame's current range of numbers, which a study then keeps."""

    @abstractmethod
    async def read_window(self, numbers: range) -> Sequence[FrameRecord]:
        """Return the records with these numbers."""

    def contains(self, account_id: str) -> bool:
        """Return False for an account that is known to be outside the frame."""
        return True


class ListFrame(Frame):
    """Numbers distinct `ids` by their index. `origin` names their file, or is None for all of a network."""

    def __init__(self, ids: Sequence[str], origin: str | None = None) -> None:
        self._ids = ids
        self._description = f"listed in {origin}" if origin else ""
        self.is_whole = origin is None

    async def measure_extent(self) -> FrameExtent:
        digest = hashlib.blake2b("\0".join(self._ids).encode(), digest_size=12).hexdigest()
        return FrameExtent(size=len(self._ids), digest=digest, description=self._description)

    async def read_window(self, numbers: range) -> Sequence[FrameRecord]:
        return [(number, self._ids[number]) for number in numbers]

    def contains(self, account_id: str) -> bool:
        return self.is_whole or account_id in self._id_set

    @cached_property
    def _id_set(self) -> frozenset[str]:
        return frozenset(self._ids)


class RangeFrame(Frame):
    """The integer ids from `first` to `last`."""

    has_gaps = True

    def __init__(self, first: int, last: int) -> None:
        self._numbers = range(first, last + 1)

    async def measure_extent(self) -> FrameExtent:
        first, last = self._numbers[0], self._numbers[-1]
        description = f"with ids from {first} to {last}"
        return FrameExtent(first=first, size=len(self._numbers), digest=description, description=description)

    async def read_window(self, numbers: range) -> Sequence[FrameRecord]:
        return [(number, str(number)) for number in numbers]

    def contains(self, account_id: str) -> bool:
        return account_id.isdecimal() and int(account_id) in self._numbers


class CursorFrame(Frame):
    """An endpoint that lists records by increasing positive number.

    Args:
        source: Supplies the retry policy.
        read_page: Given a number and a count, returns up to that many records with greater numbers. Only
            an empty page ends the frame.
        id_prefix: What every id in the frame begins with.
    """

    window_cost = 1

    def __init__(
        self,
        source: Source,
        read_page: Callable[[int, int], Awaitable[Sequence[FrameRecord]]],
        id_prefix: str = "",
    ) -> None:
        self._source = source
        self._read_unchecked_page = read_page
        self._id_prefix = id_prefix

    async def measure_extent(self) -> FrameExtent:
        if not (page := await self._read_page(0)):
            raise InputError("The source's frame lists no account.", code="empty_frame")
        first = page[0][0]
        size = await self._find_last_number(first, page[-1][0], len(page)) + 1 - first
        return FrameExtent(first=first, size=size, width=min(max(size // _MIN_WINDOW_COUNT, 1), _PAGE_SIZE))

    async def read_window(self, numbers: range) -> Sequence[FrameRecord]:
        records: list[FrameRecord] = []
        after, last = numbers.start - 1, numbers[-1]
        while after < last:
            page = await self._read_page(after, last - after)
            if not page:
                # The frame had a later record, so either that was deleted or the server is faulty.
                await self._wait_for_first_page()
                if not (page := await self._read_page(after, last - after)):
                    break
            records += [record for record in page if record[0] <= last]
            after = page[-1][0]
        return records

    def contains(self, account_id: str) -> bool:
        return account_id.startswith(self._id_prefix)

    async def _find_last_number(self, first: int, known: int, page_size: int) -> int:
        """Search exponentially and then by bisection, from a number that is `known` to be in the frame."""
        upper: int | None = None
        for _ in range(_MAX_SEARCH_REQUESTS):
            if upper is None or known < upper:
                after = first + _SEARCH_GROWTH * (known - first) if upper is None else (known + upper) // 2
                after = known if upper is not None and upper - known <= _PAGE_SIZE else after
                if page := await self._read_page(after):
                    known = page[-1][0]
                else:
                    upper = after
            # A wrongly empty page would have cut off the newest accounts. One more page shows that.
            elif not (page := await self._read_page(known - 1)):
                await self._wait_for_first_page()
                upper = None
            elif len(page) < max(page_size, 2):
                return page[-1][0]
            else:
                known, upper = page[-1][0], None
        raise SourceError(
            f"The end of the frame was not found in {_MAX_SEARCH_REQUESTS} requests.", code="endless_frame"
        )

    async def _wait_for_first_page(self) -> None:
        async def has_first_page() -> bool:
            return bool(await self._read_page(0, 1))

        await wait_until_consistent(self._source, has_first_page, "returns an empty frame")

    async def _read_page(self, after: int, count: int = _PAGE_SIZE) -> Sequence[FrameRecord]:
        page = await self._read_unchecked_page(after, count)
        if any(previous >= number for previous, number in pairwise([after, *(row[0] for row in page)])):
            raise SourceError(
                f"The frame returned numbers from {page[0][0]} to {page[-1][0]}; expected them to "
                f"increase from {after + 1}. Check the frame's URL, or a description's [frame].",
                code="unordered_frame",
            )
        return page
