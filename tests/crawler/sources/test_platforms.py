"""The choice of list, and what each platform's responses mean."""

import asyncio
import time

import networkx as nx
import pytest
from aiohttp import web

from adjustedwalk.crawler import Account, SourceError
from adjustedwalk.crawler.io.networks import convert_graph
from adjustedwalk.crawler.mock import MockApi, serving
from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.registry import create_api_source
from adjustedwalk.estimation import InputError

from .conftest import GRAPH, get_source_options
from .ground_truth import RecordingListener, assert_recovers, crawl_study, get_reachable_graph
from .scripted_server import create_json_responder, run_scripted_server

PLATFORMS = ["bluesky", "mastodon", "github"]
UNUSED_URL = "http://127.0.0.1:1"


def create_source(platform, url=UNUSED_URL, **options):
    return create_api_source(SourceSpec(location=platform, api_url=str(url), **options))


def read_account(platform, body):
    async def run():
        async with (
            run_scripted_server(create_json_responder(body)) as server,
            create_source(platform, server.url) as source,
        ):
            return await source.get_account("1")

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("platform", "following", "followers", "options", "strategy"),
    [
        ("bluesky", 80, 150, {}, ("following", "intersect")),
        ("bluesky", 900, 20, {}, ("followers", "check_all")),
        ("bluesky", 5000, 2_000_000, {}, ("following", "check_on_demand")),
        ("bluesky", 5000, 2_000_000, {"exact_degrees": True}, ("following", "check_all")),
        ("bluesky", 5000, 6000, {"exact_degrees": True}, ("following", "intersect")),
        ("bluesky", 80, 150, {"max_list": 100}, ("following", "check_all")),
        ("github", 2, 90_000, {}, ("following", "check_all")),
        ("github", 500, 90_000, {}, ("following", "check_on_demand")),
        ("mastodon", 500, 90_000, {}, ("following", "check_on_demand")),
        ("mastodon", 7000, 500, {}, ("followers", "intersect")),
    ],
)
def test_choose_strategy_uses_counts(platform, following, followers, options, strategy):
    account = Account("1", {"following": following, "followers": followers})
    assert create_source(platform, **options).choose_strategy(account) == strategy


@pytest.mark.parametrize("platform", PLATFORMS)
def test_max_list_applies_to_lists_that_are_read(platform):
    graph = nx.DiGraph([(f"fan{number}", "star") for number in range(3000)])
    graph.add_edges_from([("star", f"fan{number}") for number in range(20)])
    api = MockApi(convert_graph(graph), platform)

    async def fetch(url, **options):
        async with create_source(platform, url, **options) as source:
            return await source.fetch(await source.resolve("star.test" if platform == "bluesky" else "star"))

    with api.serve() as url:
        assert len(asyncio.run(fetch(url, max_list=100)).entries) == 20
        assert api.counts["requests"] <= 3
        assert asyncio.run(fetch(url, max_list=19)).account.closed == "too_large"
        assert asyncio.run(fetch(url, max_list=100, ties="either")).account.closed == "too_large"
        assert api.counts["requests"] <= 5


@pytest.mark.parametrize("platform", PLATFORMS)
def test_pair_checks_recover_truth_across_resumes(network, tmp_path, platform):
    def crawl(name, url, steps, **options):
        source = create_source(platform, url)
        source.max_extra_requests = 0
        return crawl_study(tmp_path / name, source, steps=steps, **options)

    with serving(network, platform) as url:
        start = get_source_options(platform, url)[1]["start"]
        for steps in (30, 60, 90):
            crawl("resumed.db", url, steps, start=start)
        resumed = crawl("resumed.db", url, 40_000)
        unbroken = crawl("unbroken.db", url, 300, start=start)
    assert [step for step in resumed.path if step[0] == 0][:50] == unbroken.path[:50]
    assert not resumed.walk.confirmed[resumed.walk.visited].all()
    assert_recovers(resumed, get_reachable_graph(GRAPH, "user000"), tolerance=0.04)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_exact_degrees_match_true_degrees(network, tmp_path, platform):
    with serving(network, platform) as url:
        source = create_source(platform, url, exact_degrees=True)
        source.max_extra_requests, source.page_size = 1, 4
        result = crawl_study(
            tmp_path / "s.db", source, start=get_source_options(platform, url)[1]["start"], steps=40
        )
    truth = GRAPH.to_undirected(reciprocal=True)
    assert all(
        result.walk.length[serial] == truth.degree(result.names[serial]) for serial in result.walk.visited
    )


@pytest.mark.parametrize("platform", PLATFORMS)
def test_unknown_start_creates_no_study(network, tmp_path, platform):
    with serving(network, platform) as url, pytest.raises(InputError, match=r"nobody\.test"):
        crawl_study(tmp_path / "s.db", platform, api_url=url, start="nobody.test")
    assert not (tmp_path / "s.db").exists()


def test_github_shows_terms_once_and_stores_no_email(network, tmp_path):
    first, second = RecordingListener(), RecordingListener()
    with serving(network, "github") as url:
        crawl_study(tmp_path / "s.db", "github", api_url=url, start="user000", steps=5, listener=first)
        result = crawl_study(tmp_path / "s.db", None, steps=10, listener=second)
    assert "open access" in first.messages[0] and not second.messages
    assert result.accounts[0].profile.keys() == {"handle", "text", "followers", "following", "created"}


def test_github_token_is_not_used_for_other_hosts():
    """Creating a source sends no request."""
    variables = {
        url: create_api_source(SourceSpec(location="github", api_url=url)).credential.variable
        for url in (None, "https://git.test/api/v3", "https://api.github.com.git.test")
    }
    assert [url for url, variable in variables.items() if variable == "GITHUB_TOKEN"] == [None]


def test_github_accepts_empty_404_for_pair_checks_only():
    async def run():
        user = create_json_responder({"id": 1, "login": "a", "followers": 1, "following": 1})
        responders = user, lambda request: web.Response(status=404)
        async with run_scripted_server(*responders) as server, create_source("github", server.url) as source:
            assert await source.check_ties("1", ["1"]) == [False]
            with pytest.raises(SourceError, match="HTTP 404"):
                await source.fetch("2")

    asyncio.run(run())


def test_mastodon_bio_is_converted_to_text():
    note = '<p>R &amp; D <a href="x"><span>#</span>maps</a><br />&lt;b&gt;</p><p>Half \ud83d</p>'
    account = read_account(
        "mastodon", {"id": "1", "acct": "a", "note": note, "followers_count": -1, "fields": []}
    )
    assert account.profile == {"handle": "a", "text": "R & D #maps\n<b>\nHalf ?"}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"suspended": True}, "gone"),
        ({"moved": {"id": "2"}}, "gone"),
        ({"hide_collections": True}, "private"),
        ({"pleroma": {"hide_followers": True}}, "private"),
        ({"pleroma": {"hide_follows": True}}, "private"),
        ({"pleroma": {"hide_followers": False, "hide_followers_count": True}}, None),
        ({"noindex": True}, "opted_out"),
        ({"note": "<p>Hello <a>#<span>NoBot</span></a></p>"}, "opted_out"),
        ({"locked": True, "discoverable": False, "note": "#nobotany"}, None),
    ],
)
def test_mastodon_flags_close_account(fields, reason):
    assert read_account("mastodon", {"id": "1", "acct": "a"} | fields).closed == reason


def test_bluesky_malformed_request_is_not_missing_account():
    async def fetch(error):
        async with (
            run_scripted_server(create_json_responder(error, 400)) as server,
            create_source("bluesky", server.url) as source,
        ):
            return await source.fetch("did:plc:a")

    assert asyncio.run(fetch({"error": "AccountTakedown"})).account.closed == "gone"
    for error in ({"error": "InvalidRequest", "message": "limit is too big"}, {"error": "ExpiredToken"}):
        with pytest.raises(SourceError, match="HTTP 400"):
            asyncio.run(fetch(error))


def test_endless_empty_pages_close_account_as_incomplete():
    async def run():
        def send_empty_page(request):
            return create_json_responder({"follows": [], "cursor": str(len(server.requests))})(request)

        profile = create_json_responder({"did": "did:plc:a"})
        async with (
            run_scripted_server(profile, send_empty_page) as server,
            create_source("bluesky", server.url) as source,
        ):
            return await source.fetch("did:plc:a")

    assert asyncio.run(run()).account.closed == "incomplete"


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"location": "mastodon"}, "`api_url"),
        ({"location": UNUSED_URL, "rate": 0.0}, "`rate`"),
        ({"location": UNUSED_URL, "max_list": 0}, "`max_list`"),
        ({"location": UNUSED_URL, "api_url": UNUSED_URL}, "`api_url"),
        ({"location": "http://me:pw@127.0.0.1:1"}, "password"),
    ],
)
def test_invalid_options_are_rejected_before_any_request(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_api_source(SourceSpec(**options))


def call_source(platform, responses, call):
    """Return the result of `call(source)`, and the requests that a scripted server received."""

    async def run():
        async with run_scripted_server(*responses) as server, create_source(platform, server.url) as source:
            return await call(source), server.requests

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("flag", "expected"), [("blockingByList", True), ("blockedByList", True), ("blocking", False)]
)
def test_bluesky_pair_check_leaves_list_blocks_to_filtered_lists(flag, expected):
    relationship = {"did": "b", "following": "at://a", "followedBy": "at://b", flag: "at://deleted"}
    responses = [create_json_responder({"relationships": [relationship]})]
    assert call_source("bluesky", responses, lambda source: source.check_ties("a", ["b"]))[0] == [expected]


@pytest.mark.parametrize(
    ("platform", "bodies"),
    [
        ("github", [{"id": 1, "login": "a", "followers": 0, "following": 0}]),
        ("github", [{"id": 1, "login": "a", "followers": 2, "following": 2}, []]),
        ("bluesky", [{"did": "1", "handle": "a", "followersCount": 2, "followsCount": 2}, {"follows": []}]),
    ],
)
def test_account_without_visible_follows_is_open(platform, bodies):
    listing, _ = call_source(platform, map(create_json_responder, bodies), lambda source: source.fetch("1"))
    assert (listing.account.closed, listing.account.profile["handle"], listing.entries) == (None, "a", ())


def test_github_retired_version_is_not_missing_account():
    with pytest.raises(SourceError, match="HTTP 410: 'This API version is retired'"):
        call_source(
            "github",
            [create_json_responder({"message": "This API version is retired"}, 410)],
            lambda source: source.fetch("1"),
        )
    _, seen = call_source("github", [create_json_responder({}, 404)], lambda source: source.fetch("1"))
    assert seen[0].headers["X-GitHub-Api-Version"] == "2026-03-10"


def test_github_refreshes_expired_login_before_pair_check():
    async def check_after_rename(source):
        await source.get_account("1")
        source._logins.expire(time.monotonic() + 3600)
        return await source.check_follow("1", "1")

    users = [create_json_responder({"id": 1, "login": login}) for login in ("old", "new")]
    _, seen = call_source("github", [*users, lambda request: web.Response(status=204)], check_after_rename)
    assert seen[-1].target == "/users/new/following/new"


@pytest.mark.parametrize("noindex_start", [False, True])
def test_mastodon_explains_noindex_default(network, tmp_path, noindex_start):
    api, listener = MockApi(network, "mastodon"), RecordingListener()
    api.state.account_faults = dict.fromkeys(range(not noindex_start, len(GRAPH)), "opt-outs")
    with api.serve() as url, pytest.raises(InputError) as error:
        crawl_study(tmp_path / "s.db", "mastodon", api_url=url, start="user000", listener=listener)
    assert "administrator" in (str(error.value) if noindex_start else listener.messages[0])
