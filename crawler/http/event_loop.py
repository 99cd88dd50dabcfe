"""Runs a coroutine from synchronous code, also where an event loop is already running, as in Jupyter."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def run_in_thread[T](coroutine: Coroutine[Any, Any, T]) -> Iterator[Future[T]]:
    """Run `coroutine` on a new event loop in a new thread, and yield its future.

    Leaving the block, also by an interrupt, cancels the coroutine and waits for its cleanup.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def run_loop() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(max_workers=1) as executor:
        try:
            yield executor.submit(run_loop)
        finally:
            with suppress(RuntimeError):  # The loop is closed if the coroutine has ended.
                loop.call_soon_threadsafe(task.cancel)
