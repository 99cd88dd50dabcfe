"""HTTP responses, and the failures that the client distinguishes."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp
import msgspec
from yarl import URL

from .request_context import RequestFailedError

MAX_RESPONSE_BYTES = 16 * 2**20
_MAX_ERROR_BYTES = 2000
_RATE_LIMIT_PATTERN = re.compile(rb"rate.?limit|too many requests|abuse detection", re.IGNORECASE)


class RetryableError(Exception):
    """A failure that may be transient. The message is a predicate whose subject is the server."""

    code = "server_error"


class UnexpectedResponseError(RetryableError):
    """A complete response of the wrong status or schema, which a retry seldom changes."""

    code = "unexpected_response"


class UnreachableError(RetryableError):
    """No connection was established, so the request's content is not the cause."""

    code = "server_unreachable"


class RateLimitedError(RetryableError):
    """The server rejected the request because of a rate limit."""

    code = "rate_limited"


class NotFoundError(Exception):
    """The API itself states that the resource does not exist."""


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    raw: aiohttp.ClientResponse

    def json(self) -> Any:
        # Unlike msgspec, json accepts the lone surrogate in which a truncated bio can end.
        return json.loads(self.body.decode(errors="replace"))

    def decode[T](self, schema: type[T]) -> T:
        """Return the JSON body, validated against `schema`."""
        return msgspec.convert(self.json(), schema)

    def get_next_link(self) -> URL | None:
        link = self.raw.links.get("next")
        return URL(link["url"]) if link else None

    def is_json_object(self) -> bool:
        try:
            return isinstance(self.json(), dict)
        except ValueError, RecursionError:
            return False

    def get_error_message(self) -> str:
        """Return the server's explanation in a JSON error body, or ""."""
        body = self.json() if self.is_json_object() else {}
        body = body["error"] if isinstance(body.get("error"), dict) else body
        messages = (body.get(key) for key in ("message", "error_description", "error"))
        return next((message for message in messages if isinstance(message, str)), "")

    def mentions_rate_limit(self) -> bool:
        return len(self.body) < _MAX_ERROR_BYTES and bool(_RATE_LIMIT_PATTERN.search(self.body))


def is_not_found(response: HttpResponse) -> bool:
    """Require a JSON body, since a proxy whose upstream is down also returns 404."""
    return response.status in (404, 410) and response.is_json_object()


async def read_response(raw: aiohttp.ClientResponse) -> HttpResponse:
    """Read the body, and raise RequestFailedError once it decompresses to over `MAX_RESPONSE_BYTES`."""
    chunks, byte_count = [], 0
    while byte_count <= MAX_RESPONSE_BYTES and (chunk := await raw.content.readany()):
        chunks.append(chunk)
        byte_count += len(chunk)
    if byte_count > MAX_RESPONSE_BYTES:
        raise RequestFailedError(
            f"{raw.url.host} sent a response over the limit of {MAX_RESPONSE_BYTES >> 20} MiB.",
            code="response_too_large",
        )
    return HttpResponse(raw.status, raw.headers, b"".join(chunks), raw)


def parse_no_content(response: HttpResponse) -> bool:
    """Parse an endpoint that signals true with an empty body and false with `NotFoundError`."""
    if response.body:
        response.json()
        raise UnexpectedResponseError("sent JSON where an empty body was expected")
    return True
