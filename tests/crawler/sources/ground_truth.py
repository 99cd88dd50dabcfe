"""Known networks, and the check that a crawl has recovered one."""

import networkx as nx
import numpy as np
import pytest

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.sampling.runner import Listener
from adjustedwalk.crawler.storage.dates import add_date_columns
from adjustedwalk.crawler.storage.snapshot import Snapshot


def generate_follow_graph(size, follows_each, seed=0):
    """A third are journalists, with more follows and homophily. The first three are hubs."""
    generator = np.random.default_rng(seed)
    names = [f"user{index:03}" for index in range(size)]
    journalist = np.arange(size) % 3 == 0
    graph = nx.DiGraph()
    for name, member in zip(names, journalist, strict=True):
        graph.add_node(name, text="journalist" if member else "gardener", group="secret-truth")
    for index, name in enumerate(names):
        preference = np.where(journalist == journalist[index], 3.0, 1.0)
        preference[index] = 0
        count = 1 + generator.poisson(follows_each * (1.6 if journalist[index] else 0.7))
        for other in generator.choice(size, count, replace=False, p=preference / preference.sum()):
            graph.add_edge(name, names[other])
            if generator.random() < 0.5:
                graph.add_edge(names[other], name)
        graph.add_edges_from((name, hub) for hub in names[:3] if hub != name and generator.random() < 0.8)
    return graph


def get_reachable_graph(graph, start, *, ties="mutual", closed=(), blocks=()):
    """The graph that a crawl should find."""
    tied = graph.to_undirected(reciprocal=ties == "mutual")
    tied.remove_nodes_from(closed)
    tied.remove_edges_from(blocks)
    return tied.subgraph(nx.node_connected_component(tied, start))


class RecordingListener(Listener):
    def __init__(self):
        self.messages = []

    def message(self, text):
        self.messages.append(text)


class CrawledStudy:
    """A study's contents, read into memory."""

    def __init__(self, study):
        snapshot = Snapshot(study.store)
        self.walk, self.ids, self.progress = snapshot.walk, snapshot.ids, snapshot.progress
        self.population = snapshot.describe_population()
        self.accounts = list(study.store.read_accounts())
        self.names = [
            account.profile.get("handle", account.id).removesuffix(".test") for account in self.accounts
        ]
        walk = self.walk
        self.path = [
            (chain, self.ids[account], self.ids[other] if other >= 0 else None, walk.length[account])
            for chain, account, other in zip(walk.chain, walk.account, walk.other, strict=True)
        ]


def crawl_study(location, source, **options):
    options.setdefault("listener", RecordingListener())
    with Study(location) as study:
        study.crawl(source, **options)
        return CrawledStudy(study)


def assert_recovers(result, truth, *, tolerance):
    """A long walk crosses the true ties and no others, and its weights give the true values."""
    walk = result.walk
    crossed = np.unique(np.column_stack([walk.account, walk.other])[walk.moved], axis=0)
    assert {frozenset(result.names[end] for end in tie) for tie in crossed} == set(
        map(frozenset, truth.edges)
    )
    member = np.array([account.profile.get("text") == "journalist" for account in result.accounts])
    members = [name for name, text in truth.nodes(data="text") if text == "journalist"]
    share = np.average(member[walk.account], weights=walk.weight)
    tie_share = (member[walk.account] & member[walk.other])[walk.moved].mean()
    mean_degree = walk.moved.sum() / walk.weight.sum()
    assert share == pytest.approx(len(members) / len(truth), abs=tolerance)
    assert tie_share == pytest.approx(truth.subgraph(members).size() / truth.size(), abs=tolerance)
    assert mean_degree == pytest.approx(2 * truth.size() / len(truth), rel=2 * tolerance)
    return {
        "share": (share, len(members) / len(truth)),
        "tie share": (tie_share, truth.subgraph(members).size() / truth.size()),
        "mean degree": (mean_degree, 2 * truth.size() / len(truth)),
    }


class UniformStudy:
    """A uniform sample's contents, with accounts named by handle or id."""

    def __init__(self, study):
        snapshot = Snapshot(study.store)
        self.snapshot, self.design, self.progress = snapshot, snapshot.design, snapshot.progress
        # Everything is read now, since a later read would reopen the store.
        self.profiles = add_date_columns(snapshot.read_profiles(), snapshot.fetch_times)
        self.population = snapshot.describe_population()
        self.names = np.array(
            [
                account.profile.get("handle", account.id).removesuffix(".test")
                for account in study.store.read_accounts()
            ]
        )
        self.sampled = self.names[snapshot.sampled_serials].tolist()
        self.stored_ties = sorted(map(sorted, self.names[study.store.read_ties()].tolist()))
        self.ties, self.follows = (
            self._list_edges(weights) for weights in (self.design.edge_weights, self.design.follow_weights)
        )

    def _list_edges(self, weights):
        """Return the weight of each (owner, entry), or None."""
        return weights and dict(
            zip(map(tuple, self.names[weights.units.T].tolist()), weights.weight.tolist(), strict=True)
        )


def sample_uniformly(location, source=None, **options):
    options.setdefault("listener", RecordingListener())
    with Study(location) as study:
        study.crawl(source, design="uniform", **options)
        return UniformStudy(study)


def assert_is_census(result, graph, *, ties="mutual", closed=(), blocks=()):
    """A sample of the whole frame has every open account, tie and follow, with a total weight of 1 each."""
    graph = graph.copy()
    graph.remove_nodes_from(closed)
    graph.remove_edges_from([*blocks, *((second, first) for first, second in blocks)])
    tied = graph.to_undirected(reciprocal=ties == "mutual")
    assert sorted(result.sampled) == sorted(graph)
    assert result.stored_ties == sorted(map(sorted, tied.edges))
    for first, second in tied.edges:
        assert result.ties.get((first, second), 0) + result.ties.get((second, first), 0) == pytest.approx(1)
    assert result.follows is None or result.follows == dict.fromkeys(graph.edges, 1.0)


def assert_sample_covers(location, graph):
    """The 99.9% intervals of a partial sample contain the true size, share and mean degree."""
    with Study(location) as study:
        result = study.describe(level=0.999), study.describe("text", level=0.999)
    texts = [text for _, text in graph.nodes(data="text") if text]
    truth = {
        "size": len(graph),
        "mean_degree": 2 * graph.to_undirected(reciprocal=True).size() / len(graph),
        "journalist": texts.count("journalist") / len(texts),
    }
    estimates = {
        "size": result[0].get("size"),
        "mean_degree": result[0].get("mean_degree"),
        "journalist": next(each for each in result[1].estimates if each.at == "journalist"),
    }
    for name, estimate in estimates.items():
        assert estimate.low <= truth[name] <= estimate.high, name
    return {name: (each.value, each.se, truth[name]) for name, each in estimates.items()}
