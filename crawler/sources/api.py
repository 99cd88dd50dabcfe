"""The base class of sources that use HTTP."""

from collections.abc import Mapping
from typing import Self

from yarl import URL

from ..http.auth import Credential
from ..http.client import HttpClient
from ..http.responses import HttpResponse, is_not_found
from ..http.retry import LOOPBACK_RETRY_POLICY, RetryPolicy
from ..http.urls import is_loopback
from ..models import SourceSpec
from .base import Source


class ApiSource(Source):
    """Owns an HTTP `client` while it is entered. `rate` is its default limit in requests a second."""

    counts_requests = True
    rate: float | None = None
    headers: Mapping[str, str] = {}
    credential: Credential | None = None
    retry_policy: RetryPolicy
    client: HttpClient

    def __init__(self, root: URL, spec: SourceSpec) -> None:
        self.root = root
        self.spec = spec
        is_local = is_loopback(root)
        self.rate = spec.rate or (None if is_local else self.rate)
        self._clients: list[HttpClient] = []
        self.retry_policy = LOOPBACK_RETRY_POLICY if is_local else RetryPolicy()

    async def __aenter__(self) -> Self:
        self.client = self.open_client(self.root, self.rate)
        if self.credential and self.client.sends_token:
            self.crawl_context.report(f"Sending the token in {self.credential.variable} to {self.root.host}.")
        return self

    async def __aexit__(self, *exception: object) -> None:
        while self._clients:
            await self._clients.pop().close()

    def open_client(self, root: URL, rate: float | None) -> HttpClient:
        """Return a client with its own quota, closed on exit. Only the API's origin receives the token."""
        client = HttpClient(
            root,
            on_request=self.crawl_context.counter.record_request,
            report=self.crawl_context.report,
            retry_policy=self.retry_policy,
            rate=rate,
            credential=self.credential if root.origin() == self.root.origin() else None,
            headers=self.headers,
            is_not_found=self.is_not_found,
        )
        self._clients.append(client)
        return client

    def is_not_found(self, response: HttpResponse) -> bool:
        """Return whether an error response is the API's own statement that the account does not exist."""
        return is_not_found(response)
