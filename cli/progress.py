"""Progress on standard error: a bar in a terminal, and a line a minute in a log."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich import progress as rich_progress
from rich.console import Console

from adjustedwalk.crawler.models import Budget, Progress
from adjustedwalk.crawler.sampling.runner import Listener
from adjustedwalk.crawler.scoring.model_inputs import ScoringListener

from .terminal import show_note

_LOG_INTERVAL_SECONDS = 60
# Long enough to span a rate limit's pause, which would otherwise destabilise the estimated time.
_SPEED_WINDOW_SECONDS = 3600


class _ProgressDisplay:
    """Displays progress during a `with` block."""

    def __init__(self) -> None:
        self._bar = rich_progress.Progress(
            rich_progress.BarColumn(),
            rich_progress.TaskProgressColumn(),
            rich_progress.TextColumn("{task.description}"),
            rich_progress.TimeRemainingColumn(),
            rich_progress.TextColumn("left"),
            console=Console(stderr=True),
            speed_estimate_period=_SPEED_WINDOW_SECONDS,
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task: rich_progress.TaskID | None = None
        self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def _show_progress(self, fraction_done: float, counts: str) -> None:
        if self._task is None:
            self._task = self._bar.add_task(counts, total=1)
            self._bar.reset(self._task, completed=fraction_done)  # type: ignore[arg-type]
            self._bar.start()
        self._bar.update(self._task, completed=fraction_done, description=counts)
        if self._bar.disable and time.monotonic() - self._logged_at >= _LOG_INTERVAL_SECONDS:
            self._logged_at = time.monotonic()
            seconds_left = self._bar.tasks[0].time_remaining
            show_note(
                f"{fraction_done:.0%}: {counts}"
                + (f", {timedelta(seconds=seconds_left)} left" if seconds_left else "")
            )

    def message(self, text: str) -> None:
        show_note(text)


class CrawlProgress(_ProgressDisplay, Listener):
    def progress(self, progress: Progress, budget: Budget) -> None:
        counts = f"{progress.fetched:,} accounts, {progress.requests:,} requests, "
        counts += f"{progress.windows:,} windows" if progress.windows else f"{progress.steps:,} steps"
        self._show_progress(budget.compute_spent_fraction(progress), counts)


class ScoringProgress(_ProgressDisplay, ScoringListener):
    def progress(self, title: str, done_count: int, total_count: int) -> None:
        if total_count and not done_count:
            show_note(f"{title}. If this is interrupted, the same command resumes it.")
            if self._task is not None:
                self._bar.reset(self._task)
        if total_count:
            self._show_progress(done_count / total_count, f"{done_count:,} of {total_count:,}")
