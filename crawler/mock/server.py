"""Serves a dialect over HTTP, on the loopback interface only."""

import asyncio
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from aiohttp import web
from yarl import URL

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.graphs.network import Network

from ..http.local_server import serve_on_loopback
from ..http.responses import MAX_RESPONSE_BYTES
from ..http.urls import is_loopback
from ..sources.plain import ServerInfo
from .config import MockConfig
from .dialects.base import Dialect, MockResponse
from .dialects.bluesky import BlueskyDialect
from .dialects.github import GitHubDialect
from .dialects.mastodon import MastodonDialect
from .dialects.plain import PlainDialect
from .fault_injection import FaultInjector
from .platform_state import FailingAccountError, MockPlatformState

DIALECTS: dict[str, type[Dialect]] = {
    "plain": PlainDialect,
    "bluesky": BlueskyDialect,
    "mastodon": MastodonDialect,
    "github": GitHubDialect,
}
_JSON = {"Content-Type": "application/json"}


class MockApi:
    """A mock API. `counts` holds its request and fault counts, and `state` the network that it serves."""

    def __init__(self, network: Network, dialect: str = "plain", config: MockConfig | None = None) -> None:
        if dialect not in DIALECTS:
            raise InputError(
                f"There is no dialect {dialect!r}. Choose from {', '.join(DIALECTS)}.",
                code="unknown_dialect",
                parameter="dialect",
                value=dialect,
            )
        self._config = config or MockConfig()
        self.state = MockPlatformState(network, self._config)
        self.state.get_view()
        self._dialect = DIALECTS[dialect](self.state)
        self._fault_injector = FaultInjector(self._config, self._dialect)
        self.counts = self._fault_injector.counts

    def get_start_handle(self) -> str:
        """Return the handle of the highest-degree account that has no fault."""
        degrees = np.diff(self.state.get_view().ties.indptr)
        degrees[list(self.state.account_faults)] = -1
        return self.state.ids[degrees.argmax()] + self._dialect.handle_suffix

    def serve(self, port: int = 0) -> AbstractContextManager[str]:
        """Serve during a `with` block, which receives the URL. Port 0 selects a free port."""
        return serve_on_loopback(self._handle_request, port)

    async def _handle_request(self, request: web.BaseRequest) -> web.Response:
        headers, result = self._fault_injector.apply_rate_limit()
        fault = None
        if result is None and self._config.faults:
            fault = self._fault_injector.select_fault()
            self.state.data_fault = self._fault_injector.select_data_fault()
        result = (
            result
            or self._fault_injector.build_fault_response(fault)
            or await self._dispatch_request(request)
        )
        if delay := self._config.latency + (fault == "stall") * self._config.stall:
            await asyncio.sleep(delay)
        body = result.body if isinstance(result.body, bytes) else msgspec.json.encode(result.body)
        if fault in ("reset", "stall") and request.transport:
            request.transport.abort()
        elif fault == "broken-body":
            body = body[: len(body) // 2]
        elif fault == "huge-reply":
            body += b" " * MAX_RESPONSE_BYTES
        response = web.Response(
            body=body, status=result.status, headers={**_JSON, **headers, **result.headers}
        )
        if fault == "huge-reply":
            response.enable_compression()
        return response

    async def _dispatch_request(self, request: web.BaseRequest) -> MockResponse:
        try:
            # Prevents a web page from reading the network through DNS rebinding.
            if not _is_loopback_host(request.host):
                return MockResponse({"error": "The Host header must be a loopback address"}, 421)
            # An absolute URL takes a tenth of the time of a request, and the plain dialect sends no links.
            is_plain = isinstance(self._dialect, PlainDialect)
            url = request.rel_url if is_plain else request.url
            if url.raw_path == "/" and not is_plain:
                return MockResponse(ServerInfo(self._dialect.name))
            if request.method == "POST":
                return self._dialect.handle_query(url, await request.read())
            return await self._dialect.handle_request(url)
        except FailingAccountError:
            return MockResponse({"error": "InternalServerError"}, 500)
        except ValueError, KeyError:
            return MockResponse(
                {"error": "InvalidRequest", "message": "A parameter is missing or malformed"}, 400
            )


@lru_cache(maxsize=8)
def _is_loopback_host(host: str) -> bool:
    return is_loopback(URL.build(scheme="http", authority=host))


def serving(
    network: Network, dialect: str = "plain", *, port: int = 0, **config: Any
) -> AbstractContextManager[str]:
    """Serve a network as a mock API during a `with` block, which receives the URL.

    The account `x` has the handle `x.test` and the id `did:plc:x` in the Bluesky dialect, the username and
    id `x` in Mastodon's, and the login `x` and a numeric id in GitHub's. These serve the columns `name`,
    `created` (by default spread over 1,000 days), `posts` (except GitHub) and a bio: `text`, `bio`,
    `description`, or else all text columns. In an undirected network every tie is a mutual follow.

    The frame has gaps, updates and bursts of spam without a profile. They are four times as frequent before
    accounts outside the first hidden column's commonest value or, without one, the best connected fifth.

    The plain dialect serves every column, and gives the same walk as the file. Its paths also take
    `ties=mutual` or `ties=either`.

    | Path | Response |
    |---|---|
    | `/` | `dialect`, `population`, `fingerprint`, `latency` and `rate` |
    | `/start?seed=N` | `id`: an account in the largest component |
    | `/ids?after=N&count=N` | Up to 100 pairs of a number and an id, which is null for an update |
    | `/account?id=ID` | `id`, `profile` and `closed`, or 404 |
    | `/neighbours?id=ID&cursor=C` | `account`, `total`, 100 `neighbours`, and `cursor` or null |

    Args:
        network: The network. Its hidden columns are never served.
        dialect: "plain", "bluesky", "mastodon" or "github".
        port: The loopback port, or 0 for a free one.
        **config: The fields of `MockConfig`, such as `latency=0.1` or `faults=["passing"]`.

    Raises:
        InputError: An argument is invalid, or the port is in use.
    """
    return MockApi(network, dialect, MockConfig(**config)).serve(port)
