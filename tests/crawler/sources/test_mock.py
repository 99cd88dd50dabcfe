"""The mock and its plain dialect."""

import subprocess
import sys
import urllib.error
import urllib.request

import networkx as nx
import pytest

from adjustedwalk.crawler.io.networks import convert_graph
from adjustedwalk.crawler.mock import MockApi, MockConfig, serving
from adjustedwalk.crawler.mock.config import KNOWN_FAULTS
from adjustedwalk.estimation import InputError

from .conftest import GRAPH
from .ground_truth import crawl_study


def request_url(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


@pytest.mark.parametrize(("directed", "ties"), [(False, "mutual"), (True, "mutual"), (True, "either")])
def test_plain_dialect_matches_in_memory_crawl(tmp_path, directed, ties):
    network = convert_graph(GRAPH if directed else GRAPH.to_undirected(), hide=["group"])
    options = {"steps": 500, "seed": 3, "ties": ties, "max_list": 40}
    direct = crawl_study(tmp_path / "direct.db", network, **options)
    with serving(network, page_size=10) as url:
        served = crawl_study(tmp_path / "served.db", url, **options)
    assert (served.path, served.accounts, served.population) == (
        direct.path,
        direct.accounts,
        direct.population,
    )


def test_special_ids_and_profiles_round_trip(tmp_path):
    graph = nx.complete_graph(["..", "a/b", "007", "x&id=007", "a b+c", "100%", "#", "日本"])
    for number, name in enumerate(graph):
        graph.nodes[name].update({"text": "<b>\u202e", "big": 2**60 + number, "part": 0.5, "flag": True})
    network = convert_graph(graph)
    with serving(network) as url:
        served = crawl_study(tmp_path / "served.db", url, steps=100)
    assert served.accounts == crawl_study(tmp_path / "direct.db", network, steps=100).accounts
    assert served.progress.fetched == len(graph)


@pytest.mark.parametrize(
    ("dialect", "path"),
    [
        ("plain", "/account?id=user003"),
        ("plain", "/neighbours?id=user003"),
        ("bluesky", "/xrpc/app.bsky.graph.getFollows?actor=user003.test"),
        ("mastodon", "/api/v1/accounts/user003/followers"),
        ("github", "/users/user003"),
    ],
)
def test_hidden_column_is_not_served(network, dialect, path):
    with serving(network, dialect) as url:
        status, body = request_url(url + path)
    assert status == 200 and "journalist" in body and "secret-truth" not in body


def test_malformed_requests_and_foreign_hosts_are_rejected(network):
    with serving(network) as url:
        assert url.startswith("http://127.0.0.1:")
        assert request_url(f"{url}/neighbours")[0] == 400
        assert request_url(f"{url}/neighbours?id=user003&cursor=junk")[0] == 400
        assert request_url(f"{url}/neighbours?id=nobody")[0] == 404
        assert request_url(f"{url}/account?id=user003", Host="other.test")[0] == 421
        with pytest.raises(InputError, match="`port`"), serving(network, port=int(url.rpartition(":")[2])):
            pass


def test_wrong_dialect_error_names_source(network, tmp_path):
    with serving(network, "github") as url, pytest.raises(InputError, match="`source='github'` `api_url="):
        crawl_study(tmp_path / "s.db", url)


def test_unknown_fault_is_rejected():
    with pytest.raises(InputError, match="no fault 'resets'"):
        MockConfig(faults=["reset,resets"])


def test_concurrent_chains_respect_rate_limit(network, crawl_mock):
    api = MockApi(network, "mastodon", MockConfig(limit=25, latency=0.01))
    result = crawl_mock(api, "mastodon", requests=55, chains=8)
    assert api.counts["requests"] == result.progress.requests == 55
    assert api.counts["over the limit"] == 0


def test_serve_prints_working_command_and_exits_cleanly(tmp_path, cli):
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\nc,a\n")
    command = [
        sys.executable,
        "-m",
        "adjustedwalk.cli",
        "serve",
        "edges.csv",
        "--port=0",
        "--dialect=bluesky",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as server:
        try:
            arguments = server.stderr.readline().split()[2:]
            output = cli(*arguments).stdout
            assert "3 accounts fetched" in output
            request_count = output.split()[-2]
        finally:
            server.terminate()
        assert server.communicate()[1] == f"Stopped. requests: {request_count}\n"
    assert server.returncode == 0


def test_serve_help_lists_every_fault(cli):
    expected_message = "".join(cli("serve", "--help").stdout.split())
    assert all(fault in expected_message for fault in KNOWN_FAULTS)


@pytest.mark.parametrize("dialect", ["bluesky", "mastodon"])
def test_dialect_serves_post_count(crawl_mock, dialect):
    graph = nx.cycle_graph(["user000", "user001", "user002"])
    nx.set_node_attributes(graph, {"user000": 12, "user001": 0}, "posts")
    result = crawl_mock(MockApi(convert_graph(graph), dialect), dialect, steps=30)
    shown = {
        name: each.profile.get("posts") for name, each in zip(result.names, result.accounts, strict=True)
    }
    assert shown == {"user000": 12, "user001": 0, "user002": None}
