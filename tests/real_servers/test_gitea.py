"""Crawls a real Gitea through the description that the docs give."""

import json
import secrets
import subprocess
import urllib.request
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from adjustedwalk.crawler import SourceError
from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.registry import create_api_source
from tests.crawler.sources.ground_truth import (
    assert_is_census,
    assert_recovers,
    assert_sample_covers,
    crawl_study,
    generate_follow_graph,
    get_reachable_graph,
    sample_uniformly,
)

from .conftest import run_process, wait_until

pytestmark = pytest.mark.real_server
DESCRIPTION = Path(__file__).parents[2] / "docs/examples/gitea.toml"
URL = "http://127.0.0.1:3000/api/v1"
GRAPH = generate_follow_graph(200, 5, seed=1)
GRAPH.add_nodes_from((f"user{index}" for index in range(200, 240)), text="dormant")
NAMES = list(GRAPH)
PRIVATE, LIMITED, DELETED = NAMES[10:16], NAMES[16:20], NAMES[20:24]
START = "user000"
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = bcrypt
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
logger.router.MODE =
"""


def call_api(token, method, path, body=None, *, acting_as=None):
    headers = {"Authorization": f"token {token}", "Content-Type": "application/json"}
    if acting_as:
        headers["Sudo"] = acting_as
    request = urllib.request.Request(URL + path, json.dumps(body or {}).encode(), headers, method=method)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def seed_accounts(admin):
    for name, text in GRAPH.nodes(data="text"):
        account = {"username": name, "email": f"{name}@example.test", "must_change_password": False}
        admin("POST", "/admin/users", account | {"password": secrets.token_hex()})
        admin("PATCH", "/user/settings", {"description": text}, acting_as=name)
    admin("POST", "/orgs", {"username": "some-organisation"})
    for follower, followed in [*GRAPH.edges, *((name, "some-organisation") for name in NAMES[:200:5])]:
        admin("PUT", f"/user/following/{followed}", acting_as=follower)
    for visibility, names in (("private", PRIVATE), ("limited", LIMITED)):
        for name in names:
            admin("PATCH", f"/admin/users/{name}", {"login_name": name, "visibility": visibility})
    for name in DELETED:
        admin("DELETE", f"/admin/users/{name}")


@pytest.fixture(scope="module")
def gitea(servers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gitea")
    (directory / "app.ini").write_text(SETTINGS)
    programs, log = servers / "programs/bin", directory / "output"
    command = [programs / "gitea", "--work-path", directory, "--config", directory / "app.ini"]
    environment = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": str(directory), "USER": "tester"}
    run = partial(subprocess.run, env=environment, check=True, capture_output=True, text=True)

    def create_token(name, *flags):
        account = ["--username", name, "--email", f"{name}@example.test", "--random-password"]
        run([*command, "admin", "user", "create", *account, "--must-change-password=false", *flags])
        token = ["generate-access-token", "--username", name, "--scopes", "all", "--raw"]
        return run([*command, "admin", "user", *token]).stdout.split()[-1]

    run([*command, "migrate"])
    admin, reader = partial(call_api, create_token("keeper", "--admin")), create_token("reader")
    with run_process([*command, "web"], log, env=environment) as process:
        wait_until(lambda: "Starting new Web server" in log.read_text(), process, log, 120)
        seed_accounts(admin)
        yield SimpleNamespace(token=reader)


@pytest.mark.parametrize(("ties", "max_extra_requests"), [("mutual", None), ("mutual", 0), ("either", None)])
def test_crawl_recovers_seeded_network(gitea, tmp_path, monkeypatch, ties, max_extra_requests):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    options = {"api_url": URL, "rate": 1000, "ties": ties}
    source = DESCRIPTION
    if max_extra_requests is not None:
        source = create_api_source(SourceSpec(location=str(DESCRIPTION), **options))
        source.max_extra_requests = max_extra_requests
    # In two runs, so that the second must look accounts up by id.
    crawl_study(tmp_path / "s.db", source, start=START, steps=40, **options)
    if max_extra_requests is not None:
        source.account_cache.clear()
    found = crawl_study(tmp_path / "s.db", source, steps=200_000)
    truth = get_reachable_graph(GRAPH, START, ties=ties, closed=PRIVATE + LIMITED + DELETED)
    if ties == "either":
        # The API does not tell an organisation from a person.
        truth = truth.copy()
        truth.add_edges_from((name, "some-organisation") for name in NAMES[:200:5] if name in truth)
    print(ties, found.progress, assert_recovers(found, truth, tolerance=0.01))
    stored = (tmp_path / "s.db").read_bytes()
    assert gitea.token.encode() not in stored
    assert b"@" not in json.dumps([account.profile for account in found.accounts]).encode()


def test_uniform_sample_recovers_seeded_server(gitea, tmp_path, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    description = tmp_path / "gitea.toml"
    description.write_text(DESCRIPTION.read_text() + "[frame]\nlast = 260\n")
    graph = GRAPH.copy()
    # The API does not tell an organisation from a person.
    graph.add_edges_from((name, "some-organisation") for name in NAMES[:200:5])
    graph.remove_nodes_from(PRIVATE + LIMITED + DELETED)
    graph.add_nodes_from(["keeper", "reader"])
    sample_uniformly(tmp_path / "s.db", description, api_url=URL, rate=1000, accounts=100)
    print(assert_sample_covers(tmp_path / "s.db", graph))
    census = sample_uniformly(tmp_path / "s.db", accounts=10_000)
    assert_is_census(census, graph)
    assert census.profiles["age_days"].isin([0, 1]).all()
    print(census.progress)


def test_wrong_token_error_names_variable(gitea, tmp_path, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", "0" * 40)
    with pytest.raises(SourceError, match="token in GITEA_TOKEN"):
        crawl_study(tmp_path / "s.db", DESCRIPTION, api_url=URL, start=START)


def test_missing_link_header_is_detected(gitea, tmp_path, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    # Without a page number, Gitea sends the whole list at once.
    paged = DESCRIPTION.read_text().replace("limit=50", "limit=50&page=1")
    (tmp_path / "wrong.toml").write_text(paged.replace('by = "page"', 'by = "link"'))
    with pytest.raises(SourceError, match=r"\[paging\]"):
        crawl_study(tmp_path / "s.db", tmp_path / "wrong.toml", api_url=URL, start=START, ties="either")
