"""Reads a paginated list to its end."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .base import Account

_MAX_PAGES_WITHOUT_PROGRESS = 30


class AccountClosedError(Exception):
    """The account is excluded from the crawl. `reason` is a key of `REFUSALS`."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Page(NamedTuple):
    """One page. Only a `cursor` of None ends a list. `total` is the list's length, if the page states it."""

    entries: Sequence[Account]
    cursor: Hashable | None
    total: int | None = None


class PagedList(NamedTuple):
    """The entries by id, without the owner. It is not `is_complete` if pagination made no progress.

    `page_size` is the length of the longest page that had a successor, or 0 for a single page.
    """

    entries: dict[str, Account]
    is_complete: bool
    total: int | None
    page_size: int


async def read_pages(
    owner_id: str, read_page: Callable[[Any], Awaitable[Page]], *, max_length: int
) -> PagedList:
    """Call `read_page` with None and then with each cursor, until the end or over `max_length` entries."""
    entries: dict[str, Account] = {}
    seen_cursors: set[Hashable] = set()
    cursor, page_size, pages_without_progress = None, 0, 0
    while True:
        previous_length = len(entries)
        page, cursor, total = await read_page(cursor)
        entries.update({entry.id: entry for entry in page})
        entries.pop(owner_id, None)
        pages_without_progress = pages_without_progress + 1 if len(entries) == previous_length else 0
        is_stalled = cursor in seen_cursors or pages_without_progress >= _MAX_PAGES_WITHOUT_PROGRESS
        if cursor is None or is_stalled or len(entries) > max_length:
            return PagedList(entries, cursor is None, total, page_size)
        page_size = max(page_size, len(page))
        seen_cursors.add(cursor)
