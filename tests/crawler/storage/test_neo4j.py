"""Behaviour specific to the Neo4j backend, and its graph schema."""

import logging
import re
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import neo4j
import numpy as np
import pytest

from adjustedwalk.crawler.errors import StoreError
from adjustedwalk.crawler.models import Batch, Label, StoredAccount
from adjustedwalk.crawler.placeholder import make_placeholder
from adjustedwalk.crawler.storage.migrations import FORMAT
from adjustedwalk.crawler.storage.neo4j import analysis, schema
from adjustedwalk.crawler.storage.neo4j import lock as neo4j_lock
from adjustedwalk.crawler.storage.neo4j import store as neo4j_store
from adjustedwalk.crawler.storage.registry import open_store
from tests.neo4j_server import find_free_port, remove_study, run_cypher

from .samples import dump_study, make_first_batch, make_second_batch


@pytest.fixture
def store_location(new_location):
    return new_location("neo4j")


def test_graph_matches_packed_batches(populated_store, store_location):
    populated_store.write_labels("topic", {1: Label("a")})
    populated_store.write_scores("topic", np.array([[0.5, 0.5], [0.25, 0.75], [np.nan, np.nan]]))
    ties = run_cypher(
        store_location, "MATCH (a:Account {study: $study})-[:TIE]->(b) RETURN a.serial, b.serial"
    )
    assert sorted(ties) == populated_store.read_ties().tolist()
    steps = run_cypher(
        store_location,
        """MATCH (a:Account {study: $study})-[s:STEP]->(b)
        RETURN s.chain, s.number, a.serial, b.serial, s.refusal, s.refused ORDER BY s.chain, s.number""",
    )
    assert steps == [
        [0, 0, 0, 0, None, None],
        [0, 1, 0, 1, None, None],
        [0, 2, 1, 3, None, None],
        [0, 3, 3, 3, "not_mutual", 4],
        [1, 0, 1, 1, None, None],
        [1, 1, 1, 0, None, None],
    ]
    ((account,),) = run_cypher(
        store_location, "MATCH (a:Account {study: $study, serial: 1}) RETURN properties(a)"
    )
    assert account == {
        "study": store_location.rpartition("/")[2],
        "serial": 1,
        "id": "1234567890123456789",
        "name": "uno",
        "profile": '{"name":"uno"}',
        "listLength": 2,
        "label:topic": "a",
        "score:topic": [0.25, 0.75],
    }


def test_batch_is_stored_once_after_lost_commit_response(store, monkeypatch):
    store.append_batch(make_first_batch())
    commit, messages = neo4j.Transaction._commit, []

    def commit_and_drop_response(transaction):
        monkeypatch.setattr(neo4j.Transaction, "_commit", commit)
        commit(transaction)
        raise neo4j.exceptions.IncompleteCommit("the connection broke")

    monkeypatch.setattr(neo4j.Transaction, "_commit", commit_and_drop_response)
    store.append_batch(make_second_batch(), report=messages.append)
    assert len(messages) == 1
    assert (len(store.read_ids()), len(store.read_steps().chain), len(store.read_ties())) == (6, 6, 3)


def test_expired_lock_holder_cannot_write(store, other_store, monkeypatch):
    monkeypatch.setattr(neo4j_lock.CrawlLock, "_renew", lambda lock: None)
    with store.acquire_crawl_lock(), other_store.acquire_crawl_lock():
        other_store.append_batch(make_first_batch())
        with pytest.raises(StoreError, match="acquired the lock"):
            store.append_batch(make_second_batch())
    assert len(other_store.read_ids()) == 4


def test_lock_is_renewed_after_termination(store, other_store, store_location, monkeypatch):
    monkeypatch.setattr(neo4j_lock, "RENEWAL_SECONDS", 0.05)
    lock_query = "SHOW TRANSACTIONS YIELD * WHERE metaData.adjustedwalk = $study RETURN transactionId"
    with store.acquire_crawl_lock():
        transaction_ids = [row[0] for row in run_cypher(store_location, lock_query)]
        run_cypher(store_location, "TERMINATE TRANSACTIONS $transaction_ids", transaction_ids=transaction_ids)
        deadline = time.monotonic() + 30
        while all(row[0] in transaction_ids for row in run_cypher(store_location, lock_query)):
            assert time.monotonic() < deadline
        with pytest.raises(StoreError, match="Another process"), other_store.acquire_crawl_lock():
            pass


def test_create_deletes_incomplete_study(populated_store, store_location):
    run_cypher(store_location, "MATCH (s:Study {study: $study}) SET s.ready = false")
    assert not populated_store.exists()
    populated_store.create({})
    assert run_cypher(store_location, "MATCH (n {study: $study}) RETURN labels(n)") == [[["Study"]]]


def test_erasure_after_a_score_commit_leaves_no_score(populated_store, store_location, monkeypatch):
    generate_statements = analysis.generate_score_statements

    def erase_then_generate(*arguments):
        with open_store(store_location) as other_store:
            other_store.erase_accounts({0: make_placeholder("007")})
        yield from generate_statements(*arguments)

    monkeypatch.setattr(analysis, "generate_score_statements", erase_then_generate)
    populated_store.write_scores("topic", np.full((6, 2), 0.5))
    query = "MATCH (a:Account {study: $study}) WHERE a.serial < 2 RETURN a.`score:topic` ORDER BY a.serial"
    assert run_cypher(store_location, query) == [[None], [[0.5, 0.5]]]


def test_newer_format_is_rejected_unchanged(populated_store, store_location):
    before = dump_study(populated_store)
    run_cypher(store_location, "MATCH (s:Study {study: $study}) SET s.format = $newer", newer=FORMAT + 1)
    for operation in (
        populated_store.exists,
        populated_store.read_ids,
        lambda: populated_store.create({}),
        lambda: populated_store.erase_accounts({0: "erased"}),
    ):
        with pytest.raises(StoreError, match="upgrade adjustedwalk"):
            operation()
    run_cypher(store_location, "MATCH (s:Study {study: $study}) SET s.format = $format", format=FORMAT)
    assert dump_study(populated_store) == before


def test_authentication_error_omits_password(store_location, monkeypatch):
    with monkeypatch.context() as patch, open_store(store_location) as store:
        # Neo4j locks a user out after three failures, so this one is not the user of the other_store tests.
        patch.setenv("NEO4J_USERNAME", store_location.rpartition("/")[2])
        patch.setenv("NEO4J_PASSWORD", "not-the-one")
        with pytest.raises(StoreError, match="rejected the user or password") as raised:
            store.exists()
    assert "not-the-one" not in str(raised.value)


def test_unreachable_server_prints_one_line(cli):
    process = cli("export", f"neo4j://127.0.0.1:{find_free_port()}/study", "--out", "tables", status=1)
    assert re.fullmatch("Error: Neo4j at .* cannot be reached.*\n", process.stderr)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("neo4j://neo4j:secret@127.0.0.1:1/study", "Remove it"),
        ("neo4j://127.0.0.1:1/study?password=secret", "neo4j://HOST:PORT/NAME"),
        ("neo4j://127.0.0.1:1", "neo4j://HOST:PORT/NAME"),
        ("neo4j://127.0.0.1:secret/study", "neo4j://HOST:PORT/NAME"),
        ("neo4j://127.0.0.1:1/a/b", "neo4j://HOST:PORT/NAME"),
        ("http://127.0.0.1:1/study", "neo4j://HOST:PORT/NAME"),
    ],
)
def test_invalid_location_is_rejected_without_echo(location, message):
    with pytest.raises(StoreError, match=message) as raised:
        open_store(location)
    assert "secret" not in str(raised.value)


def test_concurrent_schema_creation_succeeds(new_location, monkeypatch):
    # The server is shared, so the test adds constraints instead of dropping the schema.
    names = [f"Race{secrets.token_hex(4)}" for _ in range(3)]
    constraints = [
        f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR (n:{name}) REQUIRE n.id IS UNIQUE" for name in names
    ]
    monkeypatch.setattr(schema, "SCHEMA", (*constraints, *schema.SCHEMA))
    locations = [new_location("neo4j") for _ in range(3)]

    def create_study(location):
        with open_store(location) as store:
            store.create({})
            return store.exists()

    try:
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(create_study, locations))
    finally:
        for name in names:
            run_cypher(locations[0], f"DROP CONSTRAINT {name} IF EXISTS")


def test_lock_excludes_contender_that_cannot_see_its_transaction(
    store, other_store, store_location, monkeypatch
):
    # Community Edition shows every transaction to every user, so the restricted view is simulated.
    monkeypatch.setattr(neo4j_lock, "_COUNT_OTHER_TRANSACTIONS", "RETURN 0")
    monkeypatch.setattr(neo4j_lock, "RENEWAL_SECONDS", 600)
    match_lease = "MATCH (lease:CrawlLease {name: $study})"
    with store.acquire_crawl_lock():
        run_cypher(store_location, f"{match_lease} SET lease.scope = 'other-' + lease.scope")
        with pytest.raises(StoreError, match="Another process"), other_store.acquire_crawl_lock():
            pass
        store.append_batch(make_first_batch())
        run_cypher(store_location, f"{match_lease} SET lease.expires = timestamp() - 1")
        with other_store.acquire_crawl_lock():
            other_store.append_batch(make_second_batch())
    assert run_cypher(store_location, f"{match_lease} RETURN lease") == []


@pytest.mark.parametrize(
    "statement",
    [
        "MATCH (n:Batch {study: $study, number: 2}) DELETE n",
        "MATCH (n:Batch {study: $study, number: 1}) SET n.entries = n.steps",
        "MATCH (n:Scores {study: $study}) SET n.width = 1",
        "MATCH (n:Account {study: $study, serial: 4}) DETACH DELETE n",
    ],
)
def test_edited_graph_is_reported_as_damaged(populated_store, store_location, statement):
    populated_store.write_scores("topic", np.full((6, 2), 0.5))
    populated_store.verify_integrity()
    run_cypher(store_location, statement)
    with pytest.raises(StoreError, match="is damaged"):
        populated_store.verify_integrity()


def make_star_batch(serial):
    """Return a batch that adds the account `serial`, tied to every earlier one."""
    ties = np.array([(earlier, serial) for earlier in range(serial)], int).reshape(-1, 2)
    return Batch(accounts=[StoredAccount(serial, f"account-{serial}", {})], ties=ties)


def read_graph_ties(location):
    query = "MATCH (a:Account {study: $study})-[:TIE]->(b:Account {study: $study}) WHERE a.serial >= 0"
    return sorted(run_cypher(location, f"{query} RETURN a.serial, b.serial"))


@pytest.mark.parametrize("is_retried_by_other", [False, True])
def test_ties_ignore_rolled_back_accounts(store, other_store, store_location, is_retried_by_other):
    store.append_batch(make_star_batch(0))
    with pytest.raises(KeyboardInterrupt), store.transaction():
        store.append_batch(make_star_batch(1))
        raise KeyboardInterrupt
    (other_store if is_retried_by_other else store).append_batch(make_star_batch(1))
    store.append_batch(make_star_batch(2))
    assert read_graph_ties(store_location) == [[0, 1], [0, 2], [1, 2]]


def test_ties_ignore_accounts_of_deleted_study(store, other_store, store_location):
    store.append_batch(make_star_batch(0))
    remove_study(store_location)
    other_store.create({})
    other_store.append_batch(make_star_batch(0))
    store.append_batch(make_star_batch(1))
    assert read_graph_ties(store_location) == [[0, 1]]


@pytest.mark.parametrize("is_cached", [False, True])
def test_batch_that_refers_to_deleted_account_is_rejected(store, other_store, store_location, is_cached):
    store.append_batch(make_star_batch(0))
    run_cypher(store_location, "MATCH (a:Account {study: $study, serial: 0}) DELETE a")
    with pytest.raises(StoreError):
        (store if is_cached else other_store).append_batch(make_star_batch(1))
    assert read_graph_ties(store_location) == []


def test_column_of_several_rows_is_read_up_to_snapshot(store, other_store, monkeypatch):
    monkeypatch.setattr(neo4j_store, "_BATCHES_PER_ROW", 2)
    for serial in range(5):
        store.append_batch(make_star_batch(serial))
    with store.transaction(write=False):
        other_store.append_batch(make_star_batch(5))
        assert store.read_ties().tolist() == list(map(list, combinations(range(5), 2)))


def test_driver_log_omits_batch_contents(store, caplog):
    with caplog.at_level(logging.DEBUG, "neo4j"):
        store.append_batch(Batch(accounts=[StoredAccount(0, "first-id", {"text": "first bio"})]))
    assert "CREATE (a:Account" in caplog.text
    assert not re.search("first-id|first bio", caplog.text)
