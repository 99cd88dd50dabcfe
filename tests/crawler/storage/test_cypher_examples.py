"""The manual's Cypher queries, compared with the study's exported tables."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.storage.neo4j import analysis
from adjustedwalk.crawler.storage.snapshot import Snapshot
from tests.neo4j_server import run_cypher

from . import format_1
from .format_1.source import RingSource

MANUAL_PATH = Path(__file__).parents[3] / "docs/neo4j.md"


def test_manual_queries_match_exported_tables(new_location):
    location = new_location("neo4j")
    format_1.restore(location)
    with Study(location) as study:
        plain = study.estimate(plain=True)
        tables = study.tables()
        queries = re.findall(r"^```cypher\n(.*?)^```$", MANUAL_PATH.read_text(), re.DOTALL | re.MULTILINE)
        first_moves, top_degrees, mixing, top_scores, shares, mean_degree, _ = (
            run_cypher(location, query) for query in queries
        )
        assert not study.store.exists()
    assert run_cypher(location, "MATCH (n {study: $study}) RETURN n") == []
    accounts, ties, steps = tables.accounts.set_index("id"), tables.ties, tables.steps

    def mask_placeholders(ids):
        return [re.sub("forgotten:.*", "", name) for name in ids]

    assert mask_placeholders(name for _, name in first_moves) == mask_placeholders(steps.id[:20])
    assert [row[2] for row in top_degrees] == [
        n for _, n in Counter([*ties.source, *ties.target]).most_common(10)
    ]
    groups = accounts.label_group.dropna()
    labelled = ties[ties.source.isin(groups.index) & ties.target.isin(groups.index)]
    pairs = Counter(
        tuple(sorted(pair)) for pair in zip(groups[labelled.source], groups[labelled.target], strict=True)
    )
    assert {(one, other): count for one, other, count in mixing} == pairs
    assert [row[2] for row in top_scores] == accounts.score_group_low.drop(groups.index).nlargest(10).tolist()
    assert dict(shares) == pytest.approx({name: plain.get("share", name).value for name in ("low", "high")})
    assert mean_degree == [[pytest.approx(plain.get("mean_degree").value)]]


def test_analysis_properties_follow_crawl_and_erasure(new_location):
    location = new_location("neo4j")
    format_1.restore(location)
    query = "MATCH (a:Account {study: $study}) RETURN sum(a.`sample:weight`), count(a.`inclusion:group`)"
    with Study(location) as study:
        study.estimate()
        ((_, labelled_count),) = run_cypher(location, query)
        accounts = study.tables().accounts
        study.forget(accounts.id[accounts.label_group.notna()].iloc[0])
        assert run_cypher(location, query)[0][1] == labelled_count - 1
        study.crawl(RingSource(), steps=400)
        study.estimate()
        assert run_cypher(location, query)[0][0] == pytest.approx(1)
        unweighted = "MATCH (:Account {study: $study})-[s:STEP]->() WHERE s.weight IS NULL RETURN count(s)"
        assert run_cypher(location, unweighted) == [[0]]


@pytest.mark.parametrize("is_format_1", [False, True])
def test_step_properties_follow_burn_in(new_location, is_format_1):
    location = new_location("neo4j")
    if is_format_1:
        format_1.restore(location)
    query = """MATCH (:Account {study: $study})-[s:STEP]->()
    RETURN s.burnIn, s.weight ORDER BY s.chain, s.number"""
    with Study(location) as study:
        if not is_format_1:
            study.crawl(RingSource(), start="0", steps=100)
        for step_count, burn_in in [(400, 5), (450, 40), (500, 10)]:
            study.crawl(RingSource(), steps=step_count, burn_in=burn_in)
            study.describe()
            steps = study.tables().steps
            flags, weights = zip(*run_cypher(location, query), strict=True)
            assert list(flags) == steps.burn_in.tolist()
            assert list(weights) == (1 / steps.list_length).mask(steps.burn_in, 0).tolist()


def test_concurrent_statements_write_every_account(new_location, monkeypatch):
    # These sizes give several groups of statements, as a large study has.
    monkeypatch.setattr(analysis, "_VALUES_PER_STATEMENT", 5)
    monkeypatch.setattr(analysis, "_TARGETS_PER_STATEMENT", 5)
    location = new_location("neo4j")
    format_1.restore(location)
    with Study(location) as study:
        study.classify(seed=1)
        study.estimate()
        scores, design = study.store.read_scores("group"), Snapshot(study.store).design
        weights = design.base_weights.sum_by_node(design.node_count)
    rows = run_cypher(
        location,
        """MATCH (a:Account {study: $study}) WHERE a.serial >= 0
        RETURN a.`score:group`, a.`score:group:high`, a.`sample:weight` ORDER BY a.serial""",
    )
    assert [row[0] for row in rows] == [None if np.isnan(row[0]) else row for row in scores.tolist()]
    assert [row[2] or 0 for row in rows] == pytest.approx(weights.tolist())
    assert all(row[1] == row[0][1] for row in rows if row[0] and row[2])
