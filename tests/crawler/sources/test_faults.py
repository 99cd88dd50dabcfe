"""Each fault that has broken a follower crawler, in complete crawls of the mock."""

import asyncio

import pytest

from adjustedwalk.crawler import SourceError
from adjustedwalk.crawler.mock import MockApi, MockConfig
from adjustedwalk.crawler.mock.config import REQUEST_FAULTS
from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.registry import create_api_source

from .conftest import GRAPH, get_source_options
from .ground_truth import assert_recovers, crawl_study, get_reachable_graph

DIALECTS = ["plain", "bluesky", "mastodon", "github"]
CLOSURES = {
    "plain": {"deleted", "hidden-lists", "opt-outs", "remote-accounts", "stuck-cursor"},
    "bluesky": {"deleted", "hidden-lists", "opt-outs", "stuck-cursor"},
    "mastodon": {"deleted", "hidden-lists", "opt-outs", "remote-accounts", "stuck-cursor"},
    "github": {"deleted", "hidden-lists", "opt-outs", "remote-accounts", "stuck-cursor"},
}
FAULTY_INDEX = 6
"""The index of user006, a journalist with mutual follows."""


def create_mock(network, dialect, *faults, account_fault=None, **config):
    api = MockApi(network, dialect, MockConfig(faults=faults, **config))
    if account_fault:
        api.state.account_faults = {FAULTY_INDEX: account_fault}
    return api


def call_source(api, dialect, use):
    async def run(url):
        async with create_api_source(SourceSpec(location=dialect, api_url=url)) as source:
            return await use(source)

    with api.serve() as url:
        return asyncio.run(run(url))


def fetch_hub_listing(api, dialect):
    async def fetch(source):
        source.max_extra_requests = 1000
        return await source.fetch(await source.resolve(get_source_options(dialect, "")[1]["start"]))

    return call_source(api, dialect, fetch)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_passing_faults_leave_path_unchanged(network, crawl_mock, dialect):
    faulty = create_mock(network, dialect, "passing", every=45, stall=0.05)
    result = crawl_mock(faulty, dialect, steps=90, chains=3)
    clean = crawl_mock(create_mock(network, dialect), dialect, steps=90, chains=3)
    assert result.path == clean.path
    assert all(faulty.counts[fault] for fault in REQUEST_FAULTS), faulty.counts
    assert not result.progress.closed
    assert result.progress.requests == faulty.counts["requests"]


@pytest.mark.parametrize("ties", ["mutual", "either"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_lasting_faults_recover_true_values(network, crawl_mock, dialect, ties):
    api = create_mock(network, dialect, "lasting")
    api.state.account_faults = {
        10 + index: fault for index, fault in enumerate(sorted(CLOSURES["plain"]) * 2)
    }
    names = api.state.ids
    closed = [names[index] for index, fault in api.state.account_faults.items() if fault in CLOSURES[dialect]]
    blocks = [tie for tie in GRAPH.edges if api.state.is_blocked(*map(names.index, tie))]
    result = crawl_mock(api, dialect, steps=20_000, ties=ties)
    assert_recovers(
        result, get_reachable_graph(GRAPH, "user000", ties=ties, closed=closed, blocks=blocks), tolerance=0.03
    )
    assert not any(account.profile for account in result.accounts if account.closed)


@pytest.mark.parametrize("fault", ["empty-pages", "clamped-pages", "self-follows", "inflated-counts"])
@pytest.mark.parametrize("dialect", DIALECTS[1:])
def test_fetch_returns_exactly_mutual_follows(network, dialect, fault):
    async def fetch_all(source):
        suffix = ".test" * (dialect == "bluesky")
        ids = {
            await source.resolve(name + suffix): name for name in GRAPH if name < "user006" or name in mutual
        }
        listings = {name: await source.fetch(key) for key, name in ids.items() if name < "user006"}
        return {name: sorted(ids[entry.id] for entry in result.entries) for name, result in listings.items()}

    graph = GRAPH.to_undirected(reciprocal=True)
    expected = {name: sorted(graph[name]) for name in graph if name < "user006"}
    mutual = {other for others in expected.values() for other in others}
    assert call_source(create_mock(network, dialect, fault), dialect, fetch_all) == expected


@pytest.mark.parametrize(
    ("dialect", "fault", "reason"),
    [
        ("bluesky", "stuck-cursor", "incomplete"),
        ("mastodon", "stuck-cursor", "incomplete"),
        ("github", "stuck-cursor", "incomplete"),
        ("mastodon", "hidden-lists", "private"),
        ("bluesky", "deleted", "gone"),
        ("mastodon", "deleted", "gone"),
        ("github", "deleted", "gone"),
        ("bluesky", "opt-outs", "opted_out"),
        ("mastodon", "opt-outs", "opted_out"),
        ("mastodon", "remote-accounts", "outside"),
        ("github", "remote-accounts", "outside"),
    ],
)
def test_account_fault_closes_account_with_reason(network, dialect, fault, reason):
    api = create_mock(network, dialect, account_fault=fault)
    github_id = str(100_000_000 + api.state.frame.numbers[6])
    key = {"bluesky": "did:plc:user006", "mastodon": "user006", "github": github_id}[dialect]
    listing = call_source(api, dialect, lambda source: source.fetch(key))
    assert (listing.account.closed, listing.account.profile, listing.entries) == (reason, {}, ())
    assert api.counts["requests"] <= 5


def test_failed_page_is_retried_alone(network):
    clean, faulty = (
        create_mock(network, "bluesky", *faults, page_size=5, every=500) for faults in ([], ["bad-gateway"])
    )
    assert fetch_hub_listing(faulty, "bluesky") == fetch_hub_listing(clean, "bluesky")
    assert faulty.counts["requests"] - clean.counts["requests"] == faulty.counts["bad-gateway"] == 1


@pytest.mark.parametrize("fault", ["hidden-limit", "forbidden", "limit-in-200", "retry-after-zero"])
def test_rate_limit_during_pagination_is_awaited(network, fault):
    api = create_mock(network, "github", fault, page_size=2, every=40)
    assert fetch_hub_listing(api, "github") == fetch_hub_listing(create_mock(network, "github"), "github")
    assert api.counts[fault] and not api.counts["too soon"]


def test_stale_pair_check_is_not_crossed(network, tmp_path):
    api = create_mock(network, "bluesky", "blocks", account_fault="deleted")
    names, mutual = api.state.ids, GRAPH.to_undirected(reciprocal=True)
    blocks = [tie for tie in mutual.edges if api.state.is_blocked(*map(names.index, tie))]
    with api.serve() as url:
        source = create_api_source(SourceSpec(location="bluesky", api_url=url))
        source.max_extra_requests = 0
        result = crawl_study(tmp_path / "s.db", source, start="user000.test", steps=40_000)
    assert_recovers(
        result, get_reachable_graph(GRAPH, "user000", closed=["user006"], blocks=blocks), tolerance=0.04
    )
    assert result.progress.refusals["gone"] and result.progress.refusals["not_mutual"]
    blocker, blocked = (f"did:plc:{name}" for name in blocks[0])
    assert call_source(api, "bluesky", lambda source: source.check_ties(blocker, [blocked])) == [False]


def test_remote_accounts_are_counted_as_outside(network, crawl_mock):
    result = crawl_mock(
        create_mock(network, "mastodon", account_fault="remote-accounts"), "mastodon", steps=2000
    )
    assert "local accounts of the Mastodon instance 127.0.0.1" in result.population
    assert result.progress.closed == {"outside": 1}


def test_missing_fields_stay_unknown(network):
    api = create_mock(network, "mastodon", account_fault="bare-entries")
    listing = call_source(api, "mastodon", lambda source: source.fetch("user006"))
    assert listing.account.profile.keys() == {"handle", "url", "created"}
    assert {entry.id for entry in listing.entries} == set(GRAPH.to_undirected(reciprocal=True)["user006"])
    entries = fetch_hub_listing(create_mock(network, "bluesky"), "bluesky").entries
    assert entries and not any("followers" in entry.profile for entry in entries)


@pytest.mark.parametrize(
    ("fault", "expected_message"), [("expired-token", "Bad credentials.*GITHUB_TOKEN"), ("huge-reply", "MiB")]
)
def test_fatal_fault_closes_no_account_and_resumes(
    network, crawl_mock, tmp_path, monkeypatch, fault, expected_message
):
    monkeypatch.setenv("GITHUB_TOKEN", "s3cret-token")
    with (
        create_mock(network, "github", fault, every=30).serve() as url,
        pytest.raises(SourceError, match=expected_message),
    ):
        crawl_study(tmp_path / "s.db", "github", api_url=url, start="user000", steps=60)
    with create_mock(network, "github").serve(int(url.rpartition(":")[2])):
        resumed = crawl_study(tmp_path / "s.db", None)
    assert not resumed.progress.closed
    assert resumed.path == crawl_mock(create_mock(network, "github"), "github", steps=60).path
    assert not any(b"s3cret" in file.read_bytes() for file in tmp_path.iterdir())
