"""APIs described in TOML, against each of the mock's dialects."""

import asyncio
from pathlib import Path

import pytest

from adjustedwalk.crawler import SourceError
from adjustedwalk.crawler.mock import MockApi, serving
from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.registry import create_api_source
from adjustedwalk.estimation import InputError

from .ground_truth import crawl_study
from .scripted_server import create_html_responder, create_json_responder, run_scripted_server

GITEA = (Path(__file__).parents[3] / "docs/examples/gitea.toml").read_text()
DESCRIPTIONS = {
    "plain": """
        fields = { id = "id", text = "profile.text" }
        account = { path = "/account?id={id}" }
        ties = { path = "/neighbours?id={id}", at = "neighbours" }
        paging = { by = "cursor", size = 100 }
    """,
    "bluesky": """
        fields = { id = "did", followers = "followersCount", following = "followsCount" }
        lookup = { path = "/xrpc/app.bsky.actor.getProfile?actor={name}.test" }
        account = { path = "/xrpc/app.bsky.actor.getProfile?actor={id}" }
        following = { path = "/xrpc/app.bsky.graph.getFollows?actor={id}&limit=10", at = "follows" }
        followers = { path = "/xrpc/app.bsky.graph.getFollowers?actor={id}&limit=10", at = "followers" }
        paging = { by = "cursor", size = 10 }
        closed = [{ field = "labels.val", values = ["!no-unauthenticated"] }]
    """,
    "mastodon": """
        fields = { id = "id" }
        following = { path = "/api/v1/accounts/{id}/following" }
        followers = { path = "/api/v1/accounts/{id}/followers" }
        paging = { by = "link", size = 40 }
    """,
    "github": """
        fields = { id = "id", handle = "login", followers = "followers", following = "following" }
        lookup = { path = "/users/{name}" }
        account = { path = "/user/{id}" }
        following = { path = "/users/{handle}/following" }
        followers = { path = "/users/{handle}/followers" }
        pair = { path = "/users/{follower.handle}/following/{followed.handle}" }
        paging = { by = "page", size = 30 }
    """,
}


@pytest.fixture
def write_config(tmp_path):
    def write(text, url=None):
        path = tmp_path / "api.toml"
        path.write_text(f'url = "{url}"\n{text}' if url else text, encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize("dialect", DESCRIPTIONS)
def test_configured_api_matches_built_in_source(network, write_config, crawl_mock, tmp_path, dialect):
    options = {"steps": 60, "chains": 2}
    faults = ["empty-pages", "clamped-pages", "self-follows", "limit-in-200", "broken-body"]
    with serving(network, dialect, faults=faults, every=40) as url:
        source = write_config(DESCRIPTIONS[dialect], url)
        result = crawl_study(tmp_path / "s.db", source, start="user000", exact_degrees=True, **options)
    assert result.path == crawl_mock(MockApi(network, dialect), dialect, **options).path


def test_closed_rule_is_applied(network, write_config, tmp_path):
    api = MockApi(network, "bluesky")
    api.state.account_faults = {0: "opt-outs"}
    with api.serve() as url, pytest.raises(InputError, match="opted out"):
        crawl_study(tmp_path / "s.db", write_config(DESCRIPTIONS["bluesky"], url), start="user000")


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ('at = "follows"', 'at = "folows"', "no list at 'folows'"),
        ('id = "did"', 'id = "key"', "no id at 'key'"),
        ('by = "cursor"', 'by = "cursor", cursor = "next"', r"\[paging\]"),
        ('by = "cursor"', 'by = "link"', r"\[paging\]"),
    ],
)
def test_mismatched_config_error_names_key(
    network, write_config, tmp_path, original, replacement, expected_message
):
    with serving(network, "bluesky") as url, pytest.raises(SourceError, match=expected_message):
        source = write_config(DESCRIPTIONS["bluesky"].replace(original, replacement), url)
        crawl_study(tmp_path / "s.db", source, start="user000", ties="either")
    assert not (tmp_path / "s.db").exists()


def test_offset_pagination_with_bare_ids_token_and_html_404(write_config, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "s3cret")
    text = """
        missing = [404]
        auth = { variable = "SOME_KEY", header = "X-Key", prefix = "" }
        fields = { id = "id" }
        ties = { path = "/friends/{id}", at = "data.ids" }
        paging = { by = "offset", parameter = "skip", size = 50 }
    """
    pages = [create_json_responder({"data": {"ids": ids}}) for ids in ([2**63 + 1, "007"], [3], [])]

    async def run():
        async with run_scripted_server(*pages, create_html_responder(404)) as server:
            source = create_api_source(SourceSpec(location=str(write_config(text, server.url))))
            async with source:
                return server.requests, await source.fetch("a/b"), await source.fetch("c")

    seen, listing, missing = asyncio.run(run())
    assert [entry.id for entry in listing.entries] == [str(2**63 + 1), "007", "3"]
    assert [request.target for request in seen[:3]] == [f"/friends/a%2Fb?skip={skip}" for skip in (0, 2, 3)]
    assert seen[0].headers["X-Key"] == "s3cret"
    assert missing.account.closed == "gone"


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ("rate = 5", "rate = ", "line 4"),
        ("rate = 5", "rates = 5", "unknown field 'rates'"),
        ("rate = 5", "rate = 0", "'rate'"),
        ('by = "page"', 'by = "pages"', "paging.by"),
        ("size = 50", "", "'size'"),
        ('id = "id"', "", "'id'"),
        ("[followers]", "[ties]", r"either \[ties\]"),
        ("{handle}/followers", "{handle.__class__}/followers", r"\[followers\]"),
        ("/users/{name}", "//other.test/{name} x", "lookup.path"),
        ("GITEA_TOKEN", "GITHUB_TOKEN", "GITHUB_TOKEN is sent to"),
        ("# A Gitea", "#" * 70_000, "too large"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_config_is_rejected_in_one_line(write_config, original, replacement, expected_message):
    with pytest.raises(InputError, match=expected_message) as refusal:
        create_api_source(SourceSpec(location=str(write_config(GITEA.replace(original, replacement)))))
    assert "\n" not in str(refusal.value)


def test_missing_token_is_reported_before_any_request(write_config, tmp_path, monkeypatch):
    monkeypatch.delenv("GITEA_TOKEN", raising=False)
    with pytest.raises(InputError, match="GITEA_TOKEN"):
        crawl_study(
            tmp_path / "s.db", write_config("\ufeff" + GITEA), api_url="http://127.0.0.1:1", start="a"
        )
