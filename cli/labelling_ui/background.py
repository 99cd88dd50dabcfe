"""A worker process for slow jobs, so that no answer waits for one."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass

from joblib.externals.loky import ProcessPoolExecutor

_IDLE_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class JobState:
    """The result or error of a job's last run, and whether another run is in progress."""

    value: object = None
    error: str | None = None
    is_running: bool = False


@dataclass
class _Job:
    state: JobState = JobState()
    future: Future[object] | None = None
    version: object = None
    start_time: float = -float("inf")


class BackgroundWorker:
    """Runs module-level functions in one process, in order. Each function has at most one pending run."""

    def __init__(self) -> None:
        self._executor = _create_executor()
        self._jobs: dict[Callable[..., object], _Job] = {}

    def submit(
        self,
        function: Callable[..., object],
        *arguments: object,
        version: object = None,
        min_interval: float = 0,
    ) -> None:
        """Start `function` unless it is running, ran for `version`, or began within `min_interval` s."""
        if self.get_state(function).is_running:
            return
        job, now = self._jobs[function], time.monotonic()
        if (version is not None and version == job.version) or now < job.start_time + min_interval:
            return
        try:
            job.future = self._executor.submit(function, *arguments)
        except BrokenExecutor:
            # The process was killed, for example when memory ran out.
            self._executor = _create_executor()
            job.future = self._executor.submit(function, *arguments)
        job.version, job.start_time, job.state = version, now, JobState(job.state.value, is_running=True)

    def get_state(self, function: Callable[..., object]) -> JobState:
        """Return the state of `function` without waiting."""
        job = self._jobs.setdefault(function, _Job())
        if job.future and job.future.done():
            error = job.future.exception()
            job.state = JobState(error=str(error) or repr(error)) if error else JobState(job.future.result())
            job.future = None
        return job.state

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


def _create_executor() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        max_workers=1,
        timeout=_IDLE_TIMEOUT_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
