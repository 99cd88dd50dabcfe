"""The default ranking, and the errors of a snapshot's column lookups."""

import networkx as nx
import pytest

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation import InputError


def crawl_snapshot(study, column, get_value):
    graph = nx.barabasi_albert_graph(200, 3, seed=1)
    nx.set_node_attributes(graph, {node: get_value(node) for node in graph}, column)
    study.crawl(graph, accounts=60)
    return Snapshot(study.store)


@pytest.mark.parametrize("column", ["followers", "Followers"])
def test_resolve_ranking_defaults_to_followers(tmp_path, column):
    with Study(tmp_path / "study.db") as study:
        snapshot = crawl_snapshot(study, column, lambda node: 7 * node)
        name, values = snapshot.resolve_ranking()
        assert name.casefold() == "followers"
        assert values.tolist() == [7 * int(account_id) for account_id in snapshot.ids]
        assert snapshot.resolve_ranking("degree")[0] == "degree"


def test_resolve_ranking_ignores_non_numeric_followers(tmp_path):
    with Study(tmp_path / "study.db") as study:
        snapshot = crawl_snapshot(study, "followers", lambda node: "many")
        assert snapshot.resolve_ranking() == ("degree", None)
        for column, code in [("followers", "non_numeric_rank"), ("age", "unknown_column")]:
            with pytest.raises(InputError) as raised:
                snapshot.resolve_ranking(column)
            assert (raised.value.code, raised.value.value) == (code, column)
