"""The HTTP client: rate-limited, counted, retried and restricted to one origin."""

import asyncio
import time
import urllib.request
from collections.abc import Callable, Mapping
from importlib.metadata import version

import aiohttp
import msgspec
import tenacity
from yarl import URL

from ..errors import SourceError
from .auth import Credential
from .rate_limit_headers import parse_rate_limit
from .rate_limiter import RateLimiter
from .request_context import REQUEST_ACCOUNT, RequestFailedError
from .responses import (
    HttpResponse,
    NotFoundError,
    RateLimitedError,
    RetryableError,
    UnexpectedResponseError,
    UnreachableError,
    is_not_found,
    read_response,
)
from .retry import RetryPolicy
from .urls import is_loopback

_MIN_RETRIES = 4
_MAX_REDIRECTS = 5
_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_REJECTED_BODY_STATUSES = (400, 413, 422)
_REPORT_INTERVAL_SECONDS = 20
_MAX_QUOTED_CHARACTERS = 200


class HttpClient:
    """Sends requests to the origin of `root` only, so that a token cannot reach another host.

    Args:
        root: The URL that relative paths are appended to.
        on_request: Called before each attempt. It may raise, to enforce a budget.
        report: Receives messages about pauses.
        retry_policy: Timeouts and delays.
        rate: The maximum number of requests a second, or None for the server's limit alone.
        credential: Where to find the token.
        headers: Sent with each request.
        is_not_found: Whether an error response states that the resource does not exist.
    """

    def __init__(
        self,
        root: URL,
        *,
        on_request: Callable[[], None],
        report: Callable[[str], None],
        retry_policy: RetryPolicy,
        rate: float | None = None,
        credential: Credential | None = None,
        headers: Mapping[str, str] = {},
        is_not_found: Callable[[HttpResponse], bool] = is_not_found,
    ) -> None:
        self._root = str(root).rstrip("/")
        self._origin = root.origin()
        self._host = root.host_port_subcomponent
        self._on_request = on_request
        self._report = report
        self._policy = retry_policy
        self._credential = credential
        self._is_not_found = is_not_found
        self._rate_limiter = RateLimiter(rate, retry_policy, report)
        self._has_responded = False
        self._next_report_at = 0.0
        self._token = credential.read_token(root) if credential else ""
        self.sends_token = bool(self._token)
        bypass_proxy = is_loopback(root) or urllib.request.proxy_bypass(root.host or "")
        self._session = aiohttp.ClientSession(
            headers={
                "User-Agent": f"adjustedwalk/{version('adjustedwalk')} (research crawler)",
                "Accept": "application/json",
                **headers,
                **(
                    {credential.header: credential.prefix + self._token} if credential and self._token else {}
                ),
            },
            timeout=aiohttp.ClientTimeout(total=retry_policy.request_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=None if bypass_proxy else urllib.request.getproxies().get(root.scheme),
            middlewares=(_disable_implicit_retry,),
        )

    async def close(self) -> None:
        await self._session.close()

    async def get[T](
        self, target: str | URL, parse: Callable[[HttpResponse], T], *, query: object = None
    ) -> T:
        """Request an escaped path under the root, or a link from the server, and return `parse(response)`.

        The request is retried if `parse` raises ValueError or `RetryableError`. A read-only `query`, as
        in GraphQL, is sent as the JSON body of a POST request.

        Raises:
            NotFoundError: The API states that the resource does not exist.
            SourceError: Access is denied, or the retries are exhausted.
        """
        # Only a link's path and query are trusted. Behind a proxy its host is often wrong.
        is_path = isinstance(target, str)
        url = URL(
            f"{self._root}{target}" if is_path else f"{self._origin}{URL(target).raw_path_qs}", encoded=True
        )
        # Nearly every first attempt succeeds, so it skips tenacity's setup cost.
        try:
            return await self._attempt_request(url, parse, query)
        except RetryableError:
            await asyncio.sleep(self._policy.initial_delay)
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            wait=self._policy.create_backoff(),
            stop=self._should_stop_retrying,
            before_sleep=self._report_pause,
            reraise=True,
        )
        try:
            return await retrying(self._attempt_request, url, parse, query)
        except RetryableError as error:
            remedy = "Run again to resume." if self._has_responded else "Check the URL and the server."
            is_server_wide = isinstance(error, UnreachableError | RateLimitedError)
            raise (SourceError if is_server_wide else RequestFailedError)(
                f"{self._host} {error} ({'POST' if query else 'GET'} {url.raw_path_qs}). {remedy}",
                code=error.code,
            ) from None

    async def _attempt_request[T](self, url: URL, parse: Callable[[HttpResponse], T], query: object) -> T:
        for _ in range(_MAX_REDIRECTS):
            response = await self._send_request(url, query)
            if response.status not in _REDIRECT_STATUSES:
                break
            url = self._resolve_redirect(url, response)
        try:
            if response.status >= 300:
                raise self._classify_error(response)
            value = _parse_response(response, parse)
        except RateLimitedError:
            self._rate_limiter.pause(response.headers)
            raise
        self._record_success()
        return value

    def _record_success(self) -> None:
        self._has_responded = True
        self._rate_limiter.reset_backoff()

    async def _send_request(self, url: URL, query: object) -> HttpResponse:
        self._on_request()
        sent_at = await self._rate_limiter.acquire()
        try:
            async with self._session.request(
                "POST" if query else "GET", url, json=query, allow_redirects=False
            ) as raw:
                self._rate_limiter.update_quota(raw.headers, sent_at)
                return await read_response(raw)
        except TimeoutError:
            raise RetryableError(f"did not respond within {self._policy.request_timeout:g} s") from None
        except aiohttp.ClientSSLError:
            raise UnreachableError("has no valid TLS certificate") from None
        except aiohttp.ClientConnectorError:
            raise UnreachableError("cannot be reached") from None
        except aiohttp.ClientError:
            raise RetryableError("sent an incomplete response") from None
        finally:
            self._rate_limiter.release()

    def _resolve_redirect(self, url: URL, response: HttpResponse) -> URL:
        try:
            target = url.join(URL(response.headers.get("Location", "")))
            origin = target.origin()
        except ValueError:
            raise UnexpectedResponseError("redirected to an invalid URL") from None
        if origin != self._origin:
            raise UnexpectedResponseError(f"redirected to another server, {origin}, which is not followed")
        return target.with_user(None)

    def _classify_error(self, response: HttpResponse) -> Exception:
        status = response.status
        is_exhausted = parse_rate_limit(response.headers)[0] == 0 or response.mentions_rate_limit()
        has_retry_after = "Retry-After" in response.headers
        if status == 429 or (status == 403 and is_exhausted) or (status in (403, 503) and has_retry_after):
            return RateLimitedError(f"keeps reporting a rate limit (HTTP {status})")
        if status >= 500 or status == 408:
            return RetryableError(f"returned HTTP {status}")
        if self._is_not_found(response):
            self._record_success()
            return NotFoundError()
        message = response.get_error_message()
        if self._token:
            message = message.replace(self._token, "[token]")
        detail = f"HTTP {status}: {message[:_MAX_QUOTED_CHARACTERS]!r}" if message else f"HTTP {status}"
        if status == 401 or (status == 403 and response.is_json_object()):
            return SourceError(
                f"{self._host} denied access ({detail}). {self._format_token_hint()}", code="access_denied"
            )
        if response.raw.method == "POST" and status in _REJECTED_BODY_STATUSES:
            return RequestFailedError(
                f"{self._host} rejected the request ({detail}).", code="request_rejected"
            )
        return UnexpectedResponseError(f"returned {detail}")

    def _format_token_hint(self) -> str:
        if self._credential is None:
            return "It may require a token, which this source does not send."
        if self.sends_token:
            return (
                f"Check that the token in {self._credential.variable} is current, belongs to a user "
                "and has read scope, then run again."
            )
        return f"Set a token in the environment variable {self._credential.variable} and run again."

    def _should_stop_retrying(self, state: tenacity.RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        if state.attempt_number < _MIN_RETRIES:
            return False
        if isinstance(error, RateLimitedError):
            return (state.seconds_since_start or 0) >= self._policy.outage_timeout
        # A server that has never responded is more likely misnamed than down.
        if isinstance(error, UnexpectedResponseError) or not self._has_responded:
            return True
        if REQUEST_ACCOUNT.get() and not isinstance(error, UnreachableError):
            return state.idle_for >= self._policy.account_timeout
        return state.idle_for >= self._policy.outage_timeout

    def _report_pause(self, state: tenacity.RetryCallState) -> None:
        if (
            state.attempt_number >= _MIN_RETRIES
            and state.outcome
            and time.monotonic() >= self._next_report_at
        ):
            self._next_report_at = time.monotonic() + _REPORT_INTERVAL_SECONDS
            subject = f" for the account {account_id!r}" if (account_id := REQUEST_ACCOUNT.get()) else ""
            self._report(f"Paused: {self._host} {state.outcome.exception()}{subject}. Retrying.")


def _parse_response[T](response: HttpResponse, parse: Callable[[HttpResponse], T]) -> T:
    try:
        return parse(response)
    except (ValueError, RecursionError, msgspec.DecodeError, UnexpectedResponseError) as error:
        if response.mentions_rate_limit():
            raise RateLimitedError("keeps reporting a rate limit") from None
        if isinstance(error, UnexpectedResponseError):
            raise
        if isinstance(error, msgspec.ValidationError):
            raise UnexpectedResponseError(f"sent a response of another schema: {error}") from None
        raise RetryableError("sent a response that is not JSON") from None


async def _disable_implicit_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would repeat a request on a dropped connection, bypassing the budget and the rate limiter."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except aiohttp.ClientOSError, aiohttp.ServerDisconnectedError:
        raise RetryableError("dropped the connection") from None
