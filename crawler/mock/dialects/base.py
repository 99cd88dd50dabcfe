"""The base class of the mock's dialects, and their shared profile fields."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from yarl import URL

from ...models import Profile
from ..platform_state import MockPlatformState

_BIO_COLUMNS = ("text", "bio", "description")


class MockResponse(NamedTuple):
    body: Any
    """Sent as JSON, unless it is bytes."""
    status: int = 200
    headers: Mapping[str, str] = {}


class Dialect(ABC):
    name: str
    rate_limit_status = 429
    handle_suffix = ""

    def __init__(self, state: MockPlatformState) -> None:
        self.state = state

    @abstractmethod
    async def handle_request(self, url: URL) -> MockResponse:
        """Return the response, or raise ValueError or KeyError for a malformed request."""

    def handle_query(self, url: URL, body: bytes) -> MockResponse:
        """Return the response to a POST request."""
        return MockResponse({"error": "Method not allowed"}, 405)

    def build_rate_limit_headers(self, limit: int, remaining: int, reset: int) -> dict[str, str]:
        """`reset` is in epoch seconds."""
        return {
            "X-RateLimit-Limit": str(limit),
            "X-RateLimit-Remaining": str(remaining),
            "X-RateLimit-Reset": str(reset),
        }


def get_bio(profile: Profile) -> str | None:
    """Return the first bio column that is present, or else all text fields joined."""
    for column in _BIO_COLUMNS:
        if column in profile:
            return str(profile[column])
    return (
        " ".join(
            value
            for name, value in profile.items()
            if isinstance(value, str) and name not in ("name", "created")
        )
        or None
    )


def get_display_name(profile: Profile) -> str | None:
    return str(profile["name"]) if "name" in profile else None


def get_post_count(profile: Profile) -> int | None:
    count = profile.get("posts")
    return int(count) if isinstance(count, int | float) and math.isfinite(count) else None


def build_next_link(url: URL, **query: str) -> dict[str, str]:
    return {"Link": f'<{url.update_query(query)}>; rel="next"'}
