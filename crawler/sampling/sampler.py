"""The protocol of a sampling design's crawl."""

import asyncio
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from typing import Any, Protocol

from ..storage.base import Store


class Sampler(Protocol):
    """Selects what to fetch. It reads through a `Fetcher`, and records into that fetcher's `CrawlState`.

    The runner owns the lock, the request budget and all writes. It calls `start` or `resume`, then `run`.
    """

    async def start(self, names: Sequence[str]) -> None:
        """Begin a sample, given the user's `start` values. The study is created only if this returns."""

    def resume(self, store: Store) -> None:
        """Restore the position that the last write stored."""

    async def run(self) -> str:
        """Sample until a budget is spent. Return the reason for stopping, or raise it as `StopCrawl`."""

    def take_documents(self) -> Mapping[str, object]:
        """Return the sampler's own changed records by name, to be stored atomically with the next batch."""


async def run_concurrently[T](coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Return all results. The first exception cancels the other coroutines, and is raised unwrapped."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
