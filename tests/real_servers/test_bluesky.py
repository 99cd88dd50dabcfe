"""Crawls Bluesky's own AppView, behind its own PDS and PLC directory."""

import asyncio
import json
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from aiohttp import web

from adjustedwalk.crawler import SourceError
from adjustedwalk.crawler.http.local_server import serve_on_loopback
from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.bluesky import BlueskySource
from adjustedwalk.estimation import InputError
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
GRAPH = generate_follow_graph(300, 6)
GRAPH.add_nodes_from((f"user{index}" for index in range(300, 360)), text="dormant")
NAMES = list(GRAPH)
TAKEN_DOWN, DEACTIVATED, OPTED_OUT = NAMES[10:20], NAMES[20:25], NAMES[25:35]
CLOSED = TAKEN_DOWN + DEACTIVATED + OPTED_OUT
BLOCKS = list(GRAPH.subgraph(NAMES[40:]).to_undirected(reciprocal=True).edges)[::25]
START = "user000"


@pytest.fixture(scope="module")
def bluesky(servers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bluesky")
    programs, log, ready = servers / "programs/bin", directory / "log", directory / "ready.json"
    accounts = {
        name: {
            "text": text,
            "follows": [*GRAPH[name], *[name] * name.endswith("7")],
            "blocks": [other for blocker, other in BLOCKS if blocker == name],
        }
        for name, text in GRAPH.nodes(data="text")
    }
    plan = {
        "accounts": accounts,
        "taken_down": TAKEN_DOWN,
        "deactivated": DEACTIVATED,
        "opted_out": OPTED_OUT,
        "renamed": NAMES[42:102:3],
    }
    (directory / "plan.json").write_text(json.dumps(plan))
    # Node looks for packages beside the script.
    script = shutil.copy(Path(__file__).with_name("bluesky.mjs"), servers / "bluesky")
    database = directory / "postgres"
    subprocess.run([programs / "initdb", "-D", database, "-U", "test", "-N"], check=True, capture_output=True)
    postgres = [programs / "postgres", "-D", database, "-h", "127.0.0.1", "-k", "", "-F"]
    environment = {
        "PATH": os.environ["PATH"],
        "TMPDIR": str(directory),
        "DB_POSTGRES_URL": "postgresql://test@127.0.0.1:5432/postgres",
        "REDIS_HOST": "127.0.0.1",
    }
    with run_process(postgres, log) as process:
        wait_until(lambda: "ready to accept" in log.read_text(), process, log, 60)
        with run_process(
            [programs / "node", script, directory / "plan.json", ready], log, env=environment
        ) as node:
            wait_until(ready.exists, node, log, 1800)
            yield SimpleNamespace(**json.loads(ready.read_text()))


@pytest.fixture(scope="module")
def numbered_directory(bluesky):
    """The only PLC server on npm predates sequence numbers, so this adds them to its own export."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{bluesky.plc_url}/export") as response:
        operations = [json.loads(line) for line in response]
    assert sum(line["operation"]["prev"] is not None for line in operations) >= 40

    async def export_operations(request):
        after, count = int(request.query["after"]), int(request.query["count"])
        lines = [json.dumps(line | {"seq": seq}) for seq, line in enumerate(operations, 1) if seq > after]
        return web.Response(text="\n".join(lines[:count]), content_type="application/jsonlines")

    with serve_on_loopback(export_operations) as url:
        yield url


def test_uniform_sample_recovers_seeded_platform(bluesky, numbered_directory, tmp_path):
    options = {"api_url": bluesky.url, "frame_url": numbered_directory}
    graph = GRAPH.copy()
    graph.remove_nodes_from(CLOSED)
    graph.remove_edges_from([*BLOCKS, *(pair[::-1] for pair in BLOCKS)])
    sample_uniformly(tmp_path / "s.db", "bluesky", accounts=150, **options)
    print(assert_sample_covers(tmp_path / "s.db", graph))
    census = sample_uniformly(tmp_path / "s.db", accounts=10_000)
    # The servers create a few accounts of their own.
    own_accounts = set(census.sampled) - set(NAMES)
    assert len(own_accounts) <= 3
    graph.add_nodes_from(own_accounts)
    assert_is_census(census, graph)
    assert census.progress.excluded["opted_out"] == len(OPTED_OUT)
    assert census.profiles["age_days"][np.isin(census.names, NAMES)].isin([0, 1]).all()
    print(census.progress, own_accounts)


def test_directory_without_sequence_numbers_is_refused(bluesky, tmp_path):
    with pytest.raises(SourceError, match="no sequence numbers"):
        sample_uniformly(tmp_path / "s.db", "bluesky", api_url=bluesky.url, frame_url=bluesky.plc_url)


@pytest.mark.parametrize("ties", ["mutual", "either"])
def test_crawl_recovers_seeded_network(bluesky, tmp_path, ties):
    found = crawl_study(
        tmp_path / "s.db", "bluesky", api_url=bluesky.url, start=f"{START}.test", steps=200_000, ties=ties
    )
    truth = get_reachable_graph(GRAPH, START, ties=ties, closed=CLOSED, blocks=BLOCKS)
    print(ties, found.progress, assert_recovers(found, truth, tolerance=0.01))
    opted_out = [account for account in found.accounts if account.closed == "opted_out"]
    assert {account.id for account in opted_out} == {bluesky.dids[name] for name in OPTED_OUT}
    assert not any(account.profile for account in opted_out)


def test_pair_checks_recover_seeded_network(bluesky, tmp_path):
    source = BlueskySource(SourceSpec(location="bluesky", api_url=bluesky.url))
    source.max_extra_requests, source.page_size = 0, 7
    found = crawl_study(tmp_path / "s.db", source, start=f"{START}.test", steps=200_000)
    assert found.progress.refusals["not_mutual"] > 1000
    print(
        assert_recovers(
            found, get_reachable_graph(GRAPH, START, closed=CLOSED, blocks=BLOCKS), tolerance=0.01
        )
    )


def test_block_denies_tie_and_removed_account_is_gone(bluesky):
    async def ask():
        async with BlueskySource(SourceSpec(location="bluesky", api_url=bluesky.url)) as source:
            dids = bluesky.dids
            ties = [await source.check_ties(dids[first], [dids[second]]) for first, second in BLOCKS]
            return ties, [await source.fetch(dids[name]) for name in TAKEN_DOWN + DEACTIVATED]

    ties, listings = asyncio.run(ask())
    assert ties == [[False]] * len(BLOCKS)
    assert {listing.account.closed for listing in listings} == {"gone"}


@pytest.mark.parametrize("name", ["nobody", "no handle", TAKEN_DOWN[0], OPTED_OUT[0]])
def test_closed_start_creates_no_study(bluesky, tmp_path, name):
    with pytest.raises(InputError, match=name):
        crawl_study(tmp_path / "s.db", "bluesky", api_url=bluesky.url, start=f"{name}.test")
    assert not (tmp_path / "s.db").exists()
