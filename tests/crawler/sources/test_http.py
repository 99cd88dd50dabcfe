"""The HTTP layer, against scripted loopback servers."""

import asyncio
import gzip
import itertools
import time
from contextlib import asynccontextmanager
from email.utils import formatdate

import pytest
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from adjustedwalk.crawler import SourceError
from adjustedwalk.crawler.errors import StopCrawl
from adjustedwalk.crawler.http.auth import Credential
from adjustedwalk.crawler.http.client import HttpClient, RetryPolicy
from adjustedwalk.crawler.http.rate_limit_headers import parse_delay, parse_rate_limit
from adjustedwalk.crawler.http.responses import MAX_RESPONSE_BYTES, HttpResponse, NotFoundError
from adjustedwalk.crawler.http.urls import escape_component, parse_api_url
from adjustedwalk.crawler.sources.base import RequestCounter
from adjustedwalk.estimation import InputError

from .scripted_server import create_html_responder, create_json_responder, run_scripted_server

FAST_POLICY = RetryPolicy(
    request_timeout=10, initial_delay=0.005, max_delay=0.02, rate_limit_delay=0.05, outage_timeout=0.2
)
OK = create_json_responder({"ok": True})
NOW = 1_800_000_000


@asynccontextmanager
async def open_client(server, retry_policy=FAST_POLICY, **options):
    server.counter, server.messages = RequestCounter(), []
    client = HttpClient(
        server.url,
        on_request=server.counter.record_request,
        report=server.messages.append,
        retry_policy=retry_policy,
        **options,
    )
    try:
        yield client
    finally:
        await client.close()


def send_requests(*responders, times=1, **options):
    """Return the server, with the last result or error in `outcome`."""

    async def run():
        async with run_scripted_server(*responders) as server, open_client(server, **options) as client:
            try:
                for _ in range(times):
                    server.outcome = await client.get("/thing", HttpResponse.json)
            except (SourceError, NotFoundError) as error:
                server.outcome = error
            return server

    return asyncio.run(run())


def get_intervals(server):
    return [later.time - earlier.time for earlier, later in itertools.pairwise(server.requests)]


@pytest.mark.parametrize(
    "headers",
    [
        {"RateLimit-Remaining": "7", "RateLimit-Reset": str(NOW + 30)},
        {"x-ratelimit-remaining": "7", "x-ratelimit-reset": "30"},
        {"X-Rate-Limit-Remaining": "7.0", "X-Rate-Limit-Reset": str((NOW + 30) * 1000)},
        {"X-RateLimit-Remaining": "7", "X-RateLimit-Reset": "2027-01-15T08:00:30.000000Z"},
        {"X-RateLimit-Remaining": "7", "X-RateLimit-Reset": "2027-01-15T09:00:30+01:00"},
        {"X-RateLimit-Remaining": "7", "X-RateLimit-Reset": "Fri, 15 Jan 2027 08:00:30 GMT"},
        {"X-RateLimit-Remaining": "7", "X-RateLimit-Reset": "1", "X-RateLimit-Reset-After": "30"},
        {"RateLimit": "limit=100, remaining=7, reset=30"},
        {"RateLimit": '"day";r=900;t=5000, "minute";r=7;t=30'},
    ],
)
def test_parse_rate_limit_reads_each_header_format(headers):
    remaining, reset = parse_rate_limit(CIMultiDict(headers))
    assert (remaining, parse_delay(reset, NOW)) == (7, 30)


@pytest.mark.parametrize("invalid_value", ["", "soon", "nan", "inf", "9999-99-99"])
def test_invalid_reset_time_is_ignored(invalid_value):
    server = send_requests(
        create_json_responder(RateLimit_Remaining=0, RateLimit_Reset=invalid_value), times=2
    )
    assert server.outcome == {}


async def respond_late(request):
    await asyncio.sleep(0.6)
    return web.Response()


def reset_connection(request):
    request.transport.abort()
    return web.Response()


async def send_partial_body(request):
    response = web.StreamResponse(headers={"Content-Length": "500"})
    await response.prepare(request)
    await response.write(b'{"ok": true}')
    request.transport.close()
    return response


@pytest.mark.parametrize(
    "fault",
    [
        create_html_responder(502),
        create_html_responder(200),
        create_json_responder(status=500),
        reset_connection,
        send_partial_body,
        lambda request: web.Response(text='{"ok": tr'),
        lambda request: web.Response(text="[" * 100_000),
        lambda request: web.Response(body=b"not gzip", headers={"Content-Encoding": "gzip"}),
    ],
)
def test_transient_fault_is_retried_and_counted(fault):
    server = send_requests(OK, fault, fault, OK, times=2)
    assert server.outcome == {"ok": True}
    assert len(server.requests) == server.counter.count == 4


def test_timeout_is_retried():
    server = send_requests(
        respond_late, OK, retry_policy=RetryPolicy(request_timeout=0.3, initial_delay=0.005)
    )
    assert server.outcome == {"ok": True}


def test_outage_backs_off_then_raises():
    server = send_requests(
        OK,
        create_html_responder(503),
        times=2,
        retry_policy=RetryPolicy(initial_delay=0.01, outage_timeout=0.3),
    )
    assert isinstance(server.outcome, SourceError)
    assert "HTTP 503" in str(server.outcome) and "Run again to resume" in str(server.outcome)
    assert get_intervals(server)[-1] >= 0.15
    assert len(server.messages) == 1 and server.messages[0].startswith("Paused")


def test_unreachable_server_fails_fast():
    async def run():
        async with run_scripted_server(OK) as server:
            pass
        async with open_client(server, RetryPolicy(initial_delay=0.001, outage_timeout=3600)) as client:
            await client.get("/thing", HttpResponse.json)

    with pytest.raises(SourceError, match="cannot be reached"):
        asyncio.run(run())


def test_not_found_requires_json_body():
    assert isinstance(
        send_requests(create_json_responder({"error": "Record not found"}, 404)).outcome, NotFoundError
    )
    assert isinstance(send_requests(OK, create_html_responder(404), times=2).outcome, SourceError)


@pytest.mark.parametrize(
    ("refusal", "min_delay"),
    [
        (create_json_responder(status=429, Retry_After=0.15), 0.15),
        (create_json_responder(status=429, Retry_After=0), FAST_POLICY.initial_delay),
        (create_json_responder(status=429, X_RateLimit_Reset=0.15), 0.15),
        (
            create_json_responder(status=429, X_RateLimit_Remaining=99, X_RateLimit_Reset=999),
            FAST_POLICY.rate_limit_delay,
        ),
        (create_json_responder(status=403, X_RateLimit_Remaining=0, X_RateLimit_Reset=0.15), 0.15),
        (
            create_json_responder({"message": "You have exceeded a secondary rate limit"}, 403),
            FAST_POLICY.rate_limit_delay,
        ),
        (create_json_responder(status=503, Retry_After=0.15), 0.15),
    ],
)
def test_rate_limit_response_delays_retry(refusal, min_delay):
    server = send_requests(refusal, OK)
    assert server.outcome == {"ok": True}
    assert get_intervals(server)[0] >= min_delay


@pytest.mark.parametrize("headers", [{}, {"Retry_After": 0.02}])
def test_repeated_rate_limit_backs_off_exponentially(headers):
    secondary_limit = create_json_responder(
        {"message": "You have exceeded a secondary rate limit"}, 403, **headers
    )
    policy = RetryPolicy(initial_delay=0.001, max_delay=0.001, rate_limit_delay=0.02, outage_timeout=0.5)
    server = send_requests(secondary_limit, retry_policy=policy)
    assert server.outcome.code == "rate_limited" and len(server.requests) <= 6
    assert all(gap >= 0.02 * 2**index for index, gap in enumerate(get_intervals(server)))


def test_rate_limiter_pauses_concurrent_requests():
    async def run():
        async with (
            run_scripted_server(create_json_responder(status=429, Retry_After=0.2), OK) as server,
            open_client(server) as client,
        ):
            await asyncio.gather(*(client.get("/thing", HttpResponse.json) for _ in range(5)))
            return server

    assert get_intervals(asyncio.run(run()))[0] >= 0.2


@pytest.mark.parametrize("sliding", [False, True])
def test_rate_limiter_stays_within_stated_quota(sliding):
    limit, window, expiries, refused = 6, 0.08, [], []

    async def limited(request):
        now = time.monotonic()
        expiries[:] = [expiry for expiry in expiries if expiry > now]
        if len(expiries) == limit:
            refused.append(now)
        expiries.append(now + window if sliding or not expiries else expiries[0])
        headers = {"RateLimit_Remaining": limit - len(expiries), "RateLimit_Reset": expiries[0] - now}
        await asyncio.sleep(0.005)
        return create_json_responder(**headers)(request)

    async def run():
        async with run_scripted_server(limited) as server, open_client(server) as client:
            await asyncio.gather(*(client.get("/thing", HttpResponse.json) for _ in range(40)))

    asyncio.run(run())
    assert not refused


def test_excessive_wait_raises():
    assert "hours" in str(send_requests(create_json_responder(status=429, Retry_After=1e6)).outcome)


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_reset_time_uses_server_clock(skew):
    now = int(time.time()) + skew
    spent = create_json_responder(
        Date=formatdate(now, usegmt=True), RateLimit_Remaining=0, RateLimit_Reset=now + 0.2
    )
    assert 0.19 <= get_intervals(send_requests(spent, OK, times=2))[0] < 60


def test_rate_limiter_enforces_fixed_rate():
    assert sum(get_intervals(send_requests(OK, times=12, rate=40))) >= 9 / 40


def test_request_budget_limits_retries():
    async def run():
        async with (
            run_scripted_server(OK, create_html_responder(502)) as server,
            open_client(server) as client,
        ):
            server.counter.limit = 3
            await client.get("/thing", HttpResponse.json)
            with pytest.raises(StopCrawl):
                await client.get("/thing", HttpResponse.json)
            return server

    assert len(asyncio.run(run()).requests) == 3


@pytest.mark.parametrize("compressed", [False, True])
def test_oversized_response_is_rejected(compressed):
    body = b"{}" + b" " * MAX_RESPONSE_BYTES
    options = {"body": gzip.compress(body, 1), "headers": {"Content-Encoding": "gzip"}}
    server = send_requests(lambda request: web.Response(**(options if compressed else {"body": body})))
    assert "16 MiB" in str(server.outcome)
    assert len(server.requests) == 1


def test_user_agent_names_package():
    assert send_requests(OK).requests[0].headers["User-Agent"].startswith("adjustedwalk/")


def test_access_denied_names_variable_and_redacts_token(monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "s3cret")
    server = send_requests(
        create_json_responder({"message": "s3cret is bad"}, 401), credential=Credential("SOME_TOKEN")
    )
    assert server.requests[0].headers["Authorization"] == "Bearer s3cret"
    assert "SOME_TOKEN" in str(server.outcome) and "s3cret" not in str(server.outcome)
    assert "[token] is bad" in str(server.outcome)


def test_redirects_and_links_stay_on_origin():
    async def run():
        async with run_scripted_server(OK) as other:
            redirect = create_json_responder(status=307, Location=other.url / "x")
            async with run_scripted_server(OK, redirect) as server, open_client(server) as client:
                await client.get(other.url / "list" % {"page": 2}, HttpResponse.json)
                with pytest.raises(SourceError, match="another server"):
                    await client.get("/thing", HttpResponse.json)
            return server, other

    server, other = asyncio.run(run())
    assert server.requests[0].target == "/list?page=2"
    assert not other.requests


def test_same_origin_redirects_are_bounded():
    moved = create_json_responder(status=301, Location="/renamed")
    assert [request.target for request in send_requests(moved, OK).requests] == ["/thing", "/renamed"]
    assert isinstance(send_requests(moved).outcome, SourceError)


@pytest.mark.parametrize(("token", "address"), [("a\nb", "https://a.test"), ("s3cret", "http://a.test")])
def test_read_token_rejects_unsafe_token(monkeypatch, token, address):
    monkeypatch.setenv("SOME_TOKEN", token)
    with pytest.raises(InputError, match="SOME_TOKEN") as refusal:
        Credential("SOME_TOKEN").read_token(URL(address))
    assert token not in str(refusal.value)


def test_credential_variable_is_unique_per_host():
    variables = [Credential.for_host(URL(f"https://{host}")).variable for host in ("a.b.test", "a-b.test")]
    assert variables == ["ADJUSTEDWALK_TOKEN_A_B_TEST", "ADJUSTEDWALK_TOKEN_A__B_TEST"]


@pytest.mark.parametrize(
    "address", ["https://me:s3cret@a.test", "https://a.test/?key=s3cret", "ftp://a.test"]
)
def test_parse_api_url_rejects_secrets_and_other_schemes(address):
    with pytest.raises(InputError) as refusal:
        parse_api_url(address)
    assert "s3cret" not in str(refusal.value)


def test_escape_component_yields_one_segment():
    assert [escape_component(text) for text in ("../a?b#c", "..", "é")] == [
        "..%2Fa%3Fb%23c",
        "%2E%2E",
        "%C3%A9",
    ]
