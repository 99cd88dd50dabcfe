"""The rate limiter, shared by all concurrent requests to one server."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping

from aiolimiter import AsyncLimiter

from ..errors import SourceError
from .rate_limit_headers import parse_delay, parse_rate_limit, parse_timestamp
from .retry import RetryPolicy

MAX_WAIT_SECONDS = 25 * 3600
_MIN_REPORTED_WAIT_SECONDS = 5.0
_SHORT_WINDOW_SECONDS = 30.0
_MIN_FULL_RESETS = 2
_BURST_SECONDS = 0.02
"""The burst that lets a late timer catch up. Without it, timer latency would lower the rate."""


class RateLimiter:
    """Enforces `rate` requests a second, and the quota that the server states in its headers.

    While the quota is unknown, at the start and after a reset, one request is sent alone to read it.
    That would waste much of a short window, so it is skipped once resets are known to restore the quota.
    """

    def __init__(self, rate: float | None, policy: RetryPolicy, report: Callable[[str], None]) -> None:
        self._bucket = AsyncLimiter(1 + rate * _BURST_SECONDS, 1 / rate + _BURST_SECONDS) if rate else None
        self._policy = policy
        self._report = report
        self._in_flight = 0
        self._remaining = self._quota = self._window = self._full_resets = self._backoff = 0.0
        self._reset_at = self._updated_at = self._last_sent_at = -math.inf
        self._paused_until = self._reported_until = self._clock_offset = -math.inf
        self._released = asyncio.Event()

    async def acquire(self) -> float:
        """Wait until a request may be sent, and return the monotonic time. Call `release` afterwards."""
        while True:
            if self._bucket:
                await self._bucket.acquire()
            now = time.monotonic()
            if now < self._paused_until:
                await self._sleep_until(self._paused_until)
            elif self._in_flight < self._get_max_in_flight(now):
                self._in_flight += 1
                return now
            elif self._in_flight:
                self._released.clear()
                await self._released.wait()
            else:
                await self._sleep_until(self._reset_at)

    def release(self) -> None:
        self._in_flight -= 1
        self._released.set()

    def update_quota(self, headers: Mapping[str, str], sent_at: float) -> None:
        """Apply the headers of the response to a request that was sent at the monotonic time `sent_at`."""
        now = time.monotonic()
        remaining, reset_text = parse_rate_limit(headers)
        delay = None if remaining is None else parse_delay(reset_text, self._estimate_server_time(headers))
        if remaining is None or delay is None:
            if now >= self._reset_at:
                self._remaining = self._reset_at = math.inf
            return
        # Some servers round the reset down to a second; the margin is at most 2% of the window.
        self._window = max(self._window, delay)
        reset_at = now + delay + min(1.0, self._window / 50)
        # After an idle window every kind of limit is full, so that is no evidence of a fixed window.
        is_continuous = now < self._last_sent_at + self._window
        if self._reset_at <= sent_at and is_continuous and not self._is_short_fixed_window():
            self._full_resets += 1 if remaining >= self._quota else -math.inf
        self._last_sent_at = max(self._last_sent_at, sent_at)
        self._quota = max(self._quota, remaining)
        if now < self._reset_at and remaining < self._remaining:
            # Other servers round the delay up, so a window's earliest reset time is the most accurate.
            if self._is_short_fixed_window() and delay.is_integer() and 0 < reset_at - self._reset_at < 1:
                reset_at = self._reset_at
        elif now < self._reset_at and sent_at < self._updated_at:
            return  # A later response has already been applied.
        self._remaining, self._reset_at, self._updated_at = remaining, reset_at, now

    def pause(self, headers: Mapping[str, str]) -> None:
        """Block all requests after a rejection. The minimum delay doubles with each consecutive one."""
        policy, now, server_time = self._policy, time.monotonic(), self._estimate_server_time(headers)
        remaining, reset_text = parse_rate_limit(headers)
        delay = parse_delay(headers.get("Retry-After"), server_time)
        if delay is None and not remaining:
            delay = parse_delay(reset_text, server_time)
        delay = max(policy.rate_limit_delay if delay is None else delay, policy.initial_delay)
        # Requests that were in flight when the pause began belong to the same rejection.
        if now >= self._paused_until:
            delay = max(delay, self._backoff)
            self._backoff = min(2 * delay, policy.outage_timeout)
        self._paused_until = max(self._paused_until, now + delay)
        self._full_resets = -math.inf

    def reset_backoff(self) -> None:
        self._backoff = 0.0

    def _get_max_in_flight(self, now: float) -> float:
        if now < self._reset_at:
            return self._remaining
        return max(1.0, self._quota // 2) if self._is_short_fixed_window() else 1.0

    def _is_short_fixed_window(self) -> bool:
        """A fixed window's reset restores the quota; a sliding window's frees one request."""
        return self._window < _SHORT_WINDOW_SECONDS and self._full_resets >= _MIN_FULL_RESETS

    def _estimate_server_time(self, headers: Mapping[str, str]) -> float:
        """Return a lower bound of the server's epoch time, independent of the local clock's skew."""
        date = parse_timestamp(headers.get("Date"))
        if date is None:
            return time.time()
        # The Date header is rounded down to a second, so the largest recent offset is the most accurate.
        now = time.monotonic()
        self._clock_offset = min(max(self._clock_offset, date - now), date - now + 2)
        return now + self._clock_offset

    async def _sleep_until(self, deadline: float) -> None:
        delay = deadline - time.monotonic()
        if delay > MAX_WAIT_SECONDS:
            raise SourceError(
                f"The rate limit allows no request for {delay / 3600:,.0f} hours. Resume the crawl then.",
                code="rate_limited",
            )
        if min(delay, deadline - self._reported_until) >= _MIN_REPORTED_WAIT_SECONDS:
            self._reported_until = deadline
            local_time = time.strftime("%H:%M:%S", time.localtime(time.time() + delay))
            self._report(f"The rate limit is reached: waiting {delay:,.0f} s, until {local_time}.")
        await asyncio.sleep(delay)
