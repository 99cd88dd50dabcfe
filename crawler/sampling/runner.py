"""One run of a crawl. The runner owns the lock, the request budget and the batch writes."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from adjustedwalk.estimation.errors import InputError

from ..errors import StopCrawl
from ..models import Budget, Progress
from ..placeholder import make_placeholder
from ..storage import documents
from ..storage.base import Store
lazy from ..http.event_loop import run_in_thread
lazy from ..sources.base import CrawlContext, RequestCounter
lazy from ..sources.registry import SourceLike, SourceOptions, open_source
lazy from .crawl_state import CrawlState
lazy from .network_fetcher import create_fetcher
lazy from .registry import SAMPLERS
lazy from .replay import ReplaySource
lazy from .request import CrawlRequest
lazy from .sampler import Sampler

WRITE_INTERVAL_SECONDS = 0.25
"""The interval between writes, which is the most work that a killed crawl can lose."""


class Listener:
    """Receives a crawl's progress and messages. This base class logs messages and ignores progress."""

    def progress(self, progress: Progress, budget: Budget) -> None:
        """Called after each write with the study's totals."""

    def message(self, text: str) -> None:
        """Called for a pause, a skipped account or a platform's terms."""
        logging.getLogger("adjustedwalk").warning("%s", text)


@dataclass(frozen=True)
class CrawlResult:
    """The outcome of a run.

    Attributes:
        stopped: Why it ended, such as "the account budget is spent".
        progress: Totals for the study, including earlier runs.
    """

    stopped: str
    progress: Progress


def run_crawl(
    store: Store,
    source_like: SourceLike | None,
    options: SourceOptions,
    request: CrawlRequest,
    listener: Listener,
    on_accounts_closed: Callable[[Store], None],
) -> CrawlResult:
    """Begin or resume a crawl. A new study is created only after its sampler has started.

    Args:
        store: The study.
        source_like: The source, or None for the study's own.
        options: The source's options.
        request: The budget and the sampler's options.
        listener: Receives progress and messages.
        on_accounts_closed: Called under the lock after the run, if the study has closed accounts.

    Raises:
        InputError: An argument is invalid or conflicts with the study.
        SourceError: The source cannot be read. The study can be resumed.
        StoreError: The study is locked or cannot be written.
    """
    with store.acquire_crawl_lock():
        stored = documents.load_settings(store) if store.exists() else None
        if stored is not None and stored.source is None:
            raise InputError(
                f"{store.location} holds an imported sample, which cannot be continued.", code="imported_walk"
            )
        if stored is None and source_like is None:
            raise InputError(
                f"There is no study at {store.location}. To begin one, give `source`.",
                code="missing_source",
                parameter="source",
            )
        spec, source = open_source(source_like, options, stored.source if stored else None, ReplaySource)
        if stored is None and isinstance(source, ReplaySource):
            request = source.apply_defaults(request)
            # A lower limit than the original's would close hubs that it visited.
            spec = replace(spec, max_list=options.get("max_list") or source.max_list)
        state = CrawlState.load(store) if stored else CrawlState()
        state.get_fetch_time = source.get_fetch_time if source.has_fetch_times else None
        counter = RequestCounter(state.progress.requests, request.resolve_budget(stored).requests)
        source.crawl_context = CrawlContext(
            counter=counter,
            report=listener.message,
            is_excluded=state.is_excluded,
            get_known_ties=state.get_known_ties,
        )

        async def run_sampler() -> str:
            if stored is None and source.notice:
                listener.message(source.notice)
            async with source:
                settings = request.build_settings(stored, spec, source)
                sampler = SAMPLERS[settings.design](create_fetcher(source, state, settings), settings)
                writer = _BatchWriter(store, state, sampler, counter, settings.budget, listener)
                if stored is None:
                    await sampler.start(request.start)
                    with store.begin_creation():
                        documents.save_record(store, documents.SETTINGS, settings)
                        writer.write_batch()
                else:
                    if request.start:
                        listener.message("The study resumes where it stopped, so `start` is ignored.")
                    documents.save_record(store, documents.SETTINGS, settings)
                    sampler.resume(store)
                return await writer.write_until_done(asyncio.create_task(_run_until_stopped(sampler)))

        try:
            with run_in_thread(run_sampler()) as future:
                stop_reason = future.result()
        except StopCrawl as stop:
            if stored is None:
                raise InputError(
                    f"The crawl could not read its start or its frame: {stop}.", code="start_not_read"
                ) from stop
            stop_reason = str(stop)
        finally:
            if state.withdrawn and store.exists():
                # The weights depend on these accounts, so a placeholder replaces each.
                store.erase_accounts({each: make_placeholder(state.ids[each]) for each in state.withdrawn})
        if state.closed:
            on_accounts_closed(store)
        return CrawlResult(stop_reason, state.progress)


async def _run_until_stopped(sampler: Sampler) -> str:
    try:
        return await sampler.run()
    except StopCrawl as stop:
        return str(stop)


class _BatchWriter:
    """Stores what the crawl state and the sampler have recorded, one transaction per batch."""

    def __init__(
        self,
        store: Store,
        state: CrawlState,
        sampler: Sampler,
        counter: RequestCounter,
        budget: Budget,
        listener: Listener,
    ) -> None:
        self._store = store
        self._state = state
        self._sampler = sampler
        self._counter = counter
        self._budget = budget
        self._listener = listener
        self._last_write_at = time.monotonic()

    async def write_until_done(self, task: asyncio.Task[str]) -> str:
        """Write periodically, and once more when `task` ends, fails or is interrupted."""
        batch_due = self._state.batch_due
        task.add_done_callback(lambda _: batch_due.set())
        try:
            while not task.done():
                try:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(batch_due.wait(), WRITE_INTERVAL_SECONDS)
                finally:
                    self.write_batch(finished=task.done() and not task.exception())
            return task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def write_batch(self, *, finished: bool = False) -> None:
        progress, now = self._state.progress, time.monotonic()
        progress.seconds += now - self._last_write_at
        self._last_write_at = now
        has_changed = (progress.requests, progress.finished) != (self._counter.count, finished)
        progress.requests, progress.finished = self._counter.count, finished
        batch, records = self._state.take_batch(), self._sampler.take_documents()
        if records:
            with self._store.transaction():
                self._store.append_batch(batch, report=self._listener.message)
                for name, record in records.items():
                    documents.save_record(self._store, name, record)
        elif has_changed or any(
            (batch.steps, batch.accounts, batch.lists, batch.checks, batch.revised, batch.rounds)
        ):
            self._store.append_batch(batch, report=self._listener.message)
        self._listener.progress(batch.progress, self._budget)
