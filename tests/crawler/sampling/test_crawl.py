"""The crawl runner and the random walk sampler, on known networks."""

import asyncio
import random
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from adjustedwalk.crawler import Account, Listing, Source, SourceError, Study
from adjustedwalk.crawler.io.networks import convert_graph
from adjustedwalk.crawler.models import PLATFORMS, Budget
from adjustedwalk.crawler.sampling import crawl_state, runner
from adjustedwalk.crawler.sampling.registry import SAMPLERS
from adjustedwalk.crawler.sampling.request import CrawlRequest
from adjustedwalk.crawler.sources.memory import MemorySource
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation import InputError


class Follows(Source):
    """A follow graph whose responses arrive in any order. Every third account lists its mutuals alone."""

    pair_batch = 5

    def __init__(self, *, fail_after=None):
        self.graph = nx.gnp_random_graph(60, 0.3, seed=2, directed=True)
        self.closed = {7: "gone", 8: "private", 9: "opted_out"}
        self.fetched = Counter()
        self.fail_after = fail_after
        self.jitter = random.Random(0)

    def mutual(self):
        return self.graph.to_undirected(reciprocal=True).subgraph(set(self.graph) - set(self.closed))

    async def fetch(self, account_id):
        if self.fetched.total() == self.fail_after:
            raise SourceError("The server is down.")
        self.fetched[account_id] += 1
        for _ in range(self.jitter.randrange(4)):
            await asyncio.sleep(0)
        node = int(account_id)
        exact = node % 3 == 0
        listed = [other for other in self.graph[node] if not exact or node in self.graph[other]]
        self.jitter.shuffle(listed)
        entries = [
            Account(str(other), {"text": f"bio {other}"}, "opted_out" if other == 9 else None)
            for other in [*listed, *listed[:2], node]
        ]
        return Listing(Account(account_id, {"text": f"bio {node}"}, self.closed.get(node)), entries, exact)

    async def check_ties(self, account_id, other_ids):
        await asyncio.sleep(0)
        return [int(account_id) in self.graph[int(other)] for other in other_ids]


def get_path(study):
    snapshot = Snapshot(study.store)
    walk = snapshot.walk
    return list(zip(walk.chain.tolist(), [snapshot.ids[account] for account in walk.account], strict=True))


@pytest.fixture
def create_study(tmp_path):
    studies = []

    def new():
        studies.append(Study(tmp_path / f"{len(studies)}.db"))
        return studies[-1]

    yield new
    for study in studies:
        study.close()


def test_long_crawl_recovers_mutual_graph(create_study):
    source, study = Follows(), create_study()
    study.crawl(source, start="1", steps=150_000, chains=3)
    snapshot, truth = Snapshot(study.store), source.mutual()
    walk, nodes = snapshot.walk, np.array(snapshot.ids, dtype=int)
    assert max(source.fetched.values()) == 1
    assert "9" not in source.fetched
    stored = [frozenset(tie) for tie in nodes[study.store.read_ties()].tolist()]
    assert Counter(stored) == Counter(map(frozenset, truth.edges))
    assert np.average(nodes[walk.account] < 20, weights=walk.weight) == pytest.approx(17 / 57, abs=0.015)
    assert walk.moved.sum() / walk.weight.sum() == pytest.approx(2 * truth.size() / len(truth), rel=0.03)
    closed = {int(account.id): account for account in study.store.read_accounts() if account.closed}
    assert {node: account.closed for node, account in closed.items()} == source.closed
    assert not any(account.profile for account in closed.values())


def test_resumed_crawl_matches_uninterrupted_path(create_study):
    uninterrupted, resumed = create_study(), create_study()
    uninterrupted.crawl(Follows(), start=["1", "2"], steps=1001, chains=4, seed=5)
    sources = [Follows(fail_after=25), Follows(), Follows()]
    with pytest.raises(SourceError, match="down"):
        resumed.crawl(sources[0], start=["1", "2"], steps=400, chains=4, seed=5)
    assert resumed.crawl(sources[1]).progress.steps == 400
    assert resumed.crawl(sources[2], steps=1001).progress.steps == 1001
    assert get_path(resumed) == get_path(uninterrupted)
    assert not sources[1].fetched & sources[2].fetched


@pytest.mark.parametrize(("budget", "total"), [("accounts", "fetched"), ("requests", "requests")])
def test_budgets_are_exact_study_totals(create_study, budget, total):
    study = create_study()
    for limit in (20, 20, 35):
        result = study.crawl(Follows(), start="1", chains=3, **{budget: limit})
        assert getattr(result.progress, total) == limit
        assert result.stopped == f"the {budget[:-1]} budget is spent"


class PerAccountSource(MemorySource):
    """A subclass is read through `fetch`, not by row."""


def read_contents(study):
    store = study.store
    arrays = [*store.read_steps()[:5], *store.read_lists(), store.read_ties()]
    progress = structs.replace(study.status().progress, seconds=0)
    return [array.tolist() for array in arrays], list(store.read_accounts()), progress


@pytest.mark.parametrize(("chains", "budget"), [(1, "steps"), (3, "accounts"), (3, "requests")])
@pytest.mark.parametrize("has_sorted_ids", [True, False])
def test_crawl_by_row_stores_same_study_as_fetch(create_study, monkeypatch, chains, budget, has_sorted_ids):
    monkeypatch.setattr(runner, "WRITE_INTERVAL_SECONDS", 0.001)
    graph = nx.barabasi_albert_graph(600, 8, seed=1)
    nx.set_node_attributes(graph, {node: f"bio {node}" for node in range(0, 600, 2)}, "text")
    network = convert_graph(graph)
    network = network if has_sorted_ids else replace(network, ids=network.ids[::-1])
    edited = replace(network, profiles=network.profiles.assign(text=network.profiles["text"] + "!"))
    max_list = sorted(degree for _, degree in graph.degree)[-3]
    contents = []
    for source_type in (MemorySource, PerAccountSource):
        study = create_study()
        options = {"start": ["300", "301"][:chains], "chains": chains, "max_list": max_list}
        study.crawl(source_type(network), **options, **{budget: 100})
        study.crawl(source_type(edited), **{budget: 400})
        study.forget("300")
        study.crawl(source_type(edited), **{budget: 450})
        contents.append(read_contents(study))
    assert contents[0] == contents[1]
    assert contents[0][2].closed == {"too_large": 2}


def test_batch_is_written_when_full(create_study, monkeypatch):
    monkeypatch.setattr(runner, "WRITE_INTERVAL_SECONDS", 600)
    monkeypatch.setattr(crawl_state, "MAX_BATCH_ENTRIES", 100)
    fetched_counts, listener = [], runner.Listener()
    listener.progress = lambda progress, budget: fetched_counts.append(progress.fetched)
    create_study().crawl(nx.random_regular_graph(10, 500, seed=0), accounts=200, chains=2, listener=listener)
    assert fetched_counts[-1] == 200
    assert np.diff(fetched_counts).max() <= 20


def test_default_start_is_in_first_of_equal_components(create_study):
    study = create_study()
    study.crawl(nx.disjoint_union_all([nx.path_graph(2), nx.cycle_graph(4), nx.cycle_graph(4)]), steps=50)
    assert sorted(study.store.read_ids()) == ["2", "3", "4", "5"]


def test_exhausted_network_stops_crawl(create_study):
    result = create_study().crawl(nx.karate_club_graph(), accounts=500)
    assert (result.stopped, result.progress.fetched) == ("the walk finds no new accounts", 34)


def test_oversized_list_is_refused_move(create_study):
    study = create_study()
    result = study.crawl(nx.wheel_graph(30), start=1, steps=3000, max_list=10)
    assert result.progress.closed == {"too_large": 1}
    assert "0" not in {account for _, account in get_path(study)}
    assert result.progress.refusals["too_large"] == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    ("start", "cause"),
    [("x", "no such account"), ("\udcff", "no such account"), ("alone", "no tie"), ("leaf", "no tie")],
)
def test_invalid_start_creates_no_study(tmp_path, start, cause):
    graph = nx.Graph([("a", "b"), ("hub", "leaf"), ("hub", "c"), ("hub", "d")])
    graph.add_node("alone")
    with Study(tmp_path / "s.db") as study, pytest.raises(InputError, match=cause):
        study.crawl(graph, start=["a", start], steps=50, max_list=2)
    assert not (tmp_path / "s.db").exists()


@pytest.mark.parametrize(
    ("graph", "change", "cause"),
    [
        (nx.cycle_graph(9), {"seed": 4}, "`seed` 0"),
        (nx.cycle_graph(9), {"chains": 2}, "`chains` 1"),
        (nx.cycle_graph(9), {"max_list": 5}, "`max_list`"),
        (nx.cycle_graph(9), {"accounts": 0}, "whole number"),
        (nx.cycle_graph(9), {"step": 3}, "no option 'step'"),
        (nx.path_graph(9), {}, "not the network"),
        (None, {}, "own source"),
    ],
)
def test_resume_rejects_changed_settings(create_study, graph, change, cause):
    study = create_study()
    study.crawl(nx.cycle_graph(9), steps=10)
    with pytest.raises(InputError, match=cause):
        study.crawl(graph, steps=20, **change)
    assert Snapshot(study.store).settings.budget.steps == len(get_path(study)) == 10


def test_replay_follows_original_path(create_study):
    original, replay = create_study(), create_study()
    original.crawl(Follows(), start="1", accounts=20, seed=7, backtrack=True)
    original.forget(get_path(original)[5][1])
    assert "never read" in replay.crawl(original.store.location, steps=10_000).stopped
    assert get_path(replay) == get_path(original)


def test_file_source_resumes_and_hides_columns(tmp_path, create_study):
    (tmp_path / "e.csv").write_text("source,target\na,b\nb,c\nc,a\nc,d\n")
    (tmp_path / "n.csv").write_text("id,age,group\na,1,x\nb,2,y\nc,,x\nd,4,y\n")
    study = create_study()
    study.crawl(tmp_path / "e.csv", nodes=tmp_path / "n.csv", hide="group", steps=5)
    assert study.crawl(steps=200).progress.steps == 200
    profiles = {account.id: account.profile for account in study.store.read_accounts()}
    assert profiles == {"a": {"age": 1}, "b": {"age": 2}, "c": {}, "d": {"age": 4}}


@pytest.mark.parametrize(("ties", "reached"), [("mutual", {"a", "b"}), ("either", {"a", "b", "c"})])
def test_ties_option_selects_follow_rule(create_study, ties, reached):
    study = create_study()
    study.crawl(nx.DiGraph([("a", "b"), ("b", "a"), ("c", "b")]), start="a", steps=30, ties=ties)
    assert {account for _, account in get_path(study)} == reached


def test_crawl_runs_inside_running_event_loop(create_study):
    async def notebook_cell():
        return create_study().crawl(nx.petersen_graph(), steps=40)

    assert asyncio.run(notebook_cell()).progress.steps == 40


def test_replay_inherits_max_list_and_burn_in(create_study):
    original, replay = create_study(), create_study()
    original.crawl(nx.star_graph(50_001), start="1", steps=6, max_list=60_000, burn_in=3)
    replay.crawl(original.store.location)
    assert get_path(replay) == get_path(original)
    assert replay.status().settings.burn_in == 3


def test_replay_preserves_refusal_reasons(create_study):
    original, replay = create_study(), create_study()
    first = original.crawl(Follows(), start="1", steps=3000).progress
    again = replay.crawl(original.store.location).progress
    assert first.refusals.keys() >= {"gone", "private"}
    assert (again.refusals, again.fetched) == (first.refusals, first.fetched)


def test_hide_applies_to_network_object(create_study):
    network = convert_graph(nx.karate_club_graph())
    with pytest.raises(InputError, match="no column 'clubb'"):
        create_study().crawl(network, hide="clubb", steps=20)
    for source in (network, convert_graph(nx.karate_club_graph(), hide=["club"])):
        study = create_study()
        study.crawl(source, hide="club", start=np.int64(3), steps=20)
        assert get_path(study)[0][1] == "3"
        assert not any(account.profile for account in study.store.read_accounts())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (Follows(), {"hide": "text", "start": "1"}, "`hide` does not apply"),
        (nx.petersen_graph(), {"nodes": "nodes.csv"}, "`nodes` does not apply"),
        (nx.petersen_graph(), {"directed": True}, "`directed` does not apply"),
        *(
            (platform, {"directed": True, "api_url": "http://127.0.0.1:1"}, "`directed` does not apply")
            for platform in PLATFORMS
        ),
        ("edges.csv", {"nodes": pd.DataFrame({"id": [1]})}, "read_network"),
        (pd.DataFrame({"from": [1], "to": [2]}), {}, "not a DataFrame"),
    ],
)
def test_inapplicable_source_or_option_is_rejected(create_study, source, options, message):
    with pytest.raises(InputError, match=message):
        create_study().crawl(source, steps=20, **options)


class SequentialSampler:
    """Fetches the ids 0 to 5 in order, and stores its position in a document."""

    def __init__(self, fetcher, settings):
        self.fetcher, self.position = fetcher, 0

    async def start(self, names):
        pass

    def resume(self, store):
        self.position = int(store.read_document("position"))

    async def run(self):
        while self.position < 6:
            await self.fetcher.fetch_list(self.fetcher.state.add_account(Account(str(self.position))))
            self.position += 1
        return "the frame is exhausted"

    def take_documents(self):
        return {"position": self.position}


def test_runner_budgets_and_resumes_registered_sampler(create_study, monkeypatch):
    monkeypatch.setitem(SAMPLERS, "sequential", SequentialSampler)
    store, source, outcomes = create_study().store, Follows(), []
    for accounts in (4, 10):
        request = CrawlRequest(design="sequential", budget=Budget(accounts=accounts))
        result = runner.run_crawl(store, source, {}, request, runner.Listener(), lambda store: None)
        outcomes.append((result.stopped, int(store.read_document("position"))))
    assert outcomes == [("the account budget is spent", 4), ("the frame is exhausted", 6)]
    assert source.fetched == Counter("012345")
