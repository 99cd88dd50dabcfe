"""The mock's rate limit, and the faults that affect requests."""

import math
import time
from collections import Counter
from datetime import UTC, datetime

from .config import DATA_FAULTS, REQUEST_FAULTS, STOPPING_FAULTS, MockConfig
from .dialects.base import Dialect, MockResponse

_SLOW_FAULTS = ("forbidden", "stall", "outage")
_FIRST_FAULT_REQUEST = 6
_HIDDEN_LIMIT_SECONDS = 0.1
_RATE_LIMIT_BODY = {"error": "RateLimitExceeded", "message": "API rate limit exceeded"}
_HTML = {"Content-Type": "text/html"}
_FAULT_RESPONSES = {
    "bad-gateway": MockResponse(b"<html><h1>502 Bad Gateway</h1></html>", 502, _HTML),
    "retry-after-zero": MockResponse(_RATE_LIMIT_BODY, 429, {"Retry-After": "0"}),
    "limit-in-200": MockResponse(
        {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}
    ),
    "expired-token": MockResponse({"message": "Bad credentials"}, 401),
}


class FaultInjector:
    def __init__(self, config: MockConfig, dialect: Dialect) -> None:
        self.counts: Counter[str] = Counter()
        """Counts "requests", each fault, and requests "over the limit" or "too soon" after a rejection."""
        self._config = config
        self._dialect = dialect
        self._window_end = 0
        self._window_count = 0
        self._rejection: tuple[float, MockResponse] | None = None
        self._pending_data_faults = [fault for fault in DATA_FAULTS if fault in config.faults]
        self._data_fault: str | None = None
        self._data_fault_start, self._data_fault_end = config.every, 0.0

    def apply_rate_limit(self) -> tuple[dict[str, str], MockResponse | None]:
        """Count a request, and return the rate limit headers and any rejection."""
        self.counts["requests"] += 1
        limit, window, now = self._config.limit, self._config.window, time.time()
        headers = {}
        if limit is not None:
            if now >= self._window_end:
                self._window_end, self._window_count = (int(now) // window + 1) * window, 0
            self._window_count += 1
            headers = self._dialect.build_rate_limit_headers(
                limit, max(limit - self._window_count, 0), self._window_end
            )
            if self._window_count > limit:
                self.counts["over the limit"] += 1
                return headers, MockResponse(_RATE_LIMIT_BODY, self._dialect.rate_limit_status)
        if self._rejection and now < self._rejection[0]:
            self.counts["too soon"] += 1
            return headers, self._rejection[1]
        return headers, None

    def select_fault(self) -> str | None:
        """Return the fault of this request. Each occurs early in the crawl, then at fixed intervals."""
        faults, every, count = self._config.faults, self._config.every, self.counts["requests"]
        fault = None
        if count > every:
            fault = next((name for name in STOPPING_FAULTS if name in faults), None)
        cycle, offset = divmod(count - _FIRST_FAULT_REQUEST, every)
        index, remainder = divmod(offset, every // len(REQUEST_FAULTS))
        if fault is None and cycle >= 0 and not remainder and index < len(REQUEST_FAULTS):
            scheduled = REQUEST_FAULTS[index]
            fault = (
                scheduled
                if scheduled in faults and (scheduled not in _SLOW_FAULTS or cycle % 10 == 0)
                else None
            )
        if fault:
            self.counts[fault] += 1
        return fault

    def select_data_fault(self) -> str | None:
        """Return the active data fault. Several run in sequence, each `every` requests after the last."""
        now, request_count = time.monotonic(), self.counts["requests"]
        if self._data_fault and now >= self._data_fault_end:
            self._data_fault, self._data_fault_start = None, request_count + self._config.every
        if self._pending_data_faults and not self._data_fault and request_count >= self._data_fault_start:
            self._data_fault, self._data_fault_end = (
                self._pending_data_faults.pop(0),
                now + self._config.stall,
            )
        if self._data_fault:
            self.counts[self._data_fault] += 1
        return self._data_fault

    def build_fault_response(self, fault: str | None) -> MockResponse | None:
        """Return the response that replaces the dialect's. Some faults also reject later requests."""
        now = time.time()
        if fault == "hidden-limit":
            until = now + _HIDDEN_LIMIT_SECONDS
            reset = datetime.fromtimestamp(until, UTC).isoformat()
            response = MockResponse(
                _RATE_LIMIT_BODY, 429, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}
            )
        elif fault == "forbidden":
            until = math.ceil(now)
            headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(until)}
            response = MockResponse({"message": "Forbidden"}, 403, headers)
        elif fault == "outage":
            until = now + self._config.stall
            response = MockResponse(b"<html><h1>503 Service Unavailable</h1></html>", 503, _HTML)
        else:
            return _FAULT_RESPONSES.get(fault or "")
        self._rejection = until, response
        return response
