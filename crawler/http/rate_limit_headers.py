"""Parses the rate limit headers that servers use."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache

_PREFIXES = ("RateLimit-", "X-RateLimit-", "X-Rate-Limit-")
_COMBINED_REMAINING = re.compile(r"\b(?:r|remaining)=(\d+)")
_COMBINED_RESET = re.compile(r"\b(?:t|reset)=([\d.]+)")
# No window lasts thirty years, and no epoch time in seconds is past the year 5000.
_MIN_EPOCH_SECONDS = 1e9
_MIN_EPOCH_MILLISECONDS = 1e11


def parse_rate_limit(headers: Mapping[str, str]) -> tuple[float | None, str | None]:
    """Return the number of remaining requests and the unparsed reset time."""
    for prefix in _PREFIXES:
        remaining, reset = headers.get(prefix + "Remaining"), headers.get(prefix + "Reset")
        if remaining or reset:
            return _parse_number(remaining), headers.get(prefix + "Reset-After", reset)
    if not (combined := headers.get("RateLimit")):
        return None, None
    # The combined header may list several limits; the one with the fewest remaining requests applies.
    limits = [
        (float(remaining_match[1]), reset_match[1])
        for item in re.split(r',\s*(?="|\w+;)', combined)
        if (remaining_match := _COMBINED_REMAINING.search(item))
        and (reset_match := _COMBINED_RESET.search(item))
    ]
    return min(limits) if limits else (None, None)


def parse_delay(text: str | None, server_time: float) -> float | None:
    """Return the seconds from the epoch time `server_time` until a delay, an epoch time or a date."""
    number = _parse_number(text)
    if number is None:
        timestamp = parse_timestamp(text)
        return None if timestamp is None else timestamp - server_time
    if number >= _MIN_EPOCH_MILLISECONDS:
        return number / 1000 - server_time
    return number - server_time if number >= _MIN_EPOCH_SECONDS else number


@lru_cache(maxsize=8)
def parse_timestamp(text: str | None) -> float | None:
    """Return an HTTP or ISO 8601 date in epoch seconds, or None if it is invalid."""
    if not text:
        return None
    try:
        date = datetime.fromisoformat(text) if text[:4].isdigit() else parsedate_to_datetime(text)
    except ValueError, OverflowError:
        return None
    return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()


def _parse_number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None
