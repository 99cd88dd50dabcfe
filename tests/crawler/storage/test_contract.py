"""The store contract, on both backends."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler.errors import StoreError
from adjustedwalk.crawler.models import Batch, Label, StoredAccount, StoredList
from adjustedwalk.crawler.placeholder import make_placeholder
from adjustedwalk.crawler.storage import documents, packed, serialization
from adjustedwalk.crawler.storage.registry import open_store
from adjustedwalk.estimation.designs.random_walk.transitions import Step
from adjustedwalk.estimation.errors import InputError

from .samples import SPECIAL_STRINGS, dump_crawl, dump_study, make_first_batch, make_second_batch


def test_missing_study_raises_and_is_not_created(other_store):
    for operation in (
        other_store.read_steps,
        other_store.list_documents,
        lambda: other_store.append_batch(make_first_batch()),
    ):
        with pytest.raises(StoreError, match="There is no study at"):
            operation()
    assert not other_store.exists()


def test_create_rejects_existing_study(store, other_store):
    with pytest.raises(StoreError, match="already a study"):
        other_store.create({"note": b'"second"'})
    assert other_store.read_document("note") == b'"first"'


def test_study_is_invisible_until_creation_commits(store_location, other_store):
    with open_store(store_location) as store:
        with pytest.raises(KeyboardInterrupt), store.begin_creation():
            store.append_batch(make_first_batch())
            assert not other_store.exists()
            raise KeyboardInterrupt
        assert not store.exists()
        store.create({})
        assert other_store.read_ids() == []


def test_empty_study_returns_empty_records(store):
    assert dump_crawl(store) == {
        "accounts": [],
        "closed": {},
        "lists": [[], [], [], []],
        "checks": [],
        "ties": [],
        "steps": [],
    }
    assert (
        store.read_last_steps(),
        store.read_labels("x"),
        store.read_scores("x"),
        store.list_variables(),
    ) == ([], {}, None, [])


def test_batches_round_trip_in_sorted_order(populated_store, other_store):
    populated_store.close()
    first, second = make_first_batch(), make_second_batch()
    assert dump_crawl(populated_store) == {
        "accounts": [first.accounts[0], *second.revised, first.accounts[3], *second.accounts],
        "closed": {2: "gone", 5: "opted_out"},
        "lists": [[0, 1, 3], [3, 2, 4], [True, False, False], [2, 1, 3, 3, 0, 0, 4, 1, 5]],
        "checks": [(1, 3, True), (3, 4, False)],
        "ties": [[0, 1], [0, 3], [1, 3]],
        "steps": sorted(first.steps + second.steps),
    }
    assert other_store.read_last_steps() == [Step(0, 3, 3, 4, "not_mutual"), Step(1, 1, 0, 1)]
    assert other_store.read_ids() == ["007", "1234567890123456789", "NA", "three", "four", "five"]
    assert documents.load_progress(other_store) == second.progress
    np.testing.assert_array_equal(
        other_store.read_numeric_field("followers"), [3, np.nan, np.nan, 7.5, np.nan, np.nan]
    )
    assert np.isnan(other_store.read_numeric_field("verified")).all()


def test_read_accounts_follows_requested_order(populated_store, monkeypatch):
    monkeypatch.setattr(packed, "PAGE_SIZE", 4)
    serials = [5, 0, 3, 0, 1]
    assert [account.serial for account in populated_store.read_accounts(np.array(serials))] == serials
    assert [account.id for account in populated_store.read_accounts()] == populated_store.read_ids()
    assert len(populated_store.read_ids()) == 6
    with pytest.raises(StoreError, match="no account with serial 6"):
        list(populated_store.read_accounts([6]))


def test_read_profile_pages_matches_accounts(populated_store, monkeypatch):
    monkeypatch.setattr(packed, "PAGE_SIZE", 4)
    expected = [account.profile for account in populated_store.read_accounts()]
    pages = [*populated_store.read_profile_pages(range(1, 6)), *populated_store.read_profile_pages([3, 0, 3])]
    decoded = [list(map(json.loads, page.splitlines())) for page in pages]
    assert decoded == [expected[1:5], expected[5:], [expected[index] for index in (3, 0, 3)]]
    with pytest.raises(StoreError, match="no account with serial 6"):
        list(populated_store.read_profile_pages(range(7)))


def test_read_erased_serials_finds_placeholders(populated_store):
    assert populated_store.read_erased_serials() == []
    populated_store.erase_accounts({4: make_placeholder("four"), 0: make_placeholder("007")})
    assert populated_store.read_erased_serials() == [0, 4]


def test_lists_round_trip_without_entries(store):
    accounts = [StoredAccount(0, "a", {}), StoredAccount(1, "b", {})]
    store.append_batch(
        Batch(accounts=accounts, lists=[StoredList(1, (), True, 9), StoredList(0, (), True, 4)])
    )
    assert dump_crawl(store)["lists"] == [[0, 1], [4, 9], [True, True], []]


def test_special_strings_round_trip(store):
    profile = {name: name[::-1] for name in SPECIAL_STRINGS} | {"huge": 10**30, "tiny": 5e-324, "yes": True}
    accounts = [StoredAccount(serial, name, profile) for serial, name in enumerate(SPECIAL_STRINGS)]
    store.append_batch(Batch(accounts=accounts))
    for index, name in enumerate(SPECIAL_STRINGS):
        documents.save_record(store, name, name)
        store.write_labels(name, {index: Label(name, {name: name})})
        store.write_scores(name, np.full((1, 1), index))
    assert list(store.read_accounts()) == accounts
    assert list(next(store.read_accounts()).profile) == list(profile)
    assert (store.read_ids(), store.read_closed_reasons(), store.list_variables()) == (
        SPECIAL_STRINGS,
        {},
        sorted(SPECIAL_STRINGS),
    )
    for index, name in enumerate(SPECIAL_STRINGS):
        assert documents.load_record(store, name, str) == name
        assert store.read_labels(name) == {index: Label(name, {name: name})}
        assert store.read_scores(name).tolist() == [[index]]


def test_write_document_replaces_and_accepts_large_bodies(store):
    large = documents.encode_record("é" * 100_000)
    store.write_document("Large", large)
    store.write_document("note", b"2")
    assert store.list_documents() == ["Large", "note"]
    assert [store.read_document(name) for name in ("Large", "note", "absent")] == [large, b"2", None]


def test_write_labels_inserts_updates_and_deletes(populated_store):
    disputed = Label(None, {"first": "a", "second": "b"})
    populated_store.write_labels("topic", {np.int64(3): Label("a"), 0: Label("b"), 1: Label("b")})
    populated_store.write_labels("topic", {0: disputed, 1: None, 4: None})
    populated_store.write_labels("tone", {1: Label("calm")})
    assert list(populated_store.read_labels("topic").items()) == [(0, disputed), (3, Label("a"))]
    with pytest.raises(StoreError, match="no account with serial 6"):
        populated_store.write_labels("tone", {0: Label("calm"), 6: Label("calm")})
    assert populated_store.read_labels("tone") == {1: Label("calm")}


def test_write_scores_replaces_all_rows_exactly(populated_store, monkeypatch):
    monkeypatch.setattr(serialization, "SCORE_CHUNK_ROWS", 4)
    scores = np.random.default_rng(0).random((6, 3))
    scores[2] = np.nan
    for written in (scores, np.asfortranarray(scores[:3, :2])):
        populated_store.write_scores("topic", written)
        np.testing.assert_array_equal(populated_store.read_scores("topic"), written, strict=True)


def test_failed_batch_is_rolled_back(store):
    store.append_batch(make_first_batch())
    before, conflicting_batch = dump_study(store), make_second_batch()
    conflicting_batch.accounts.append(StoredAccount(0, "again", {}))
    with pytest.raises(StoreError):
        store.append_batch(conflicting_batch)
    assert dump_study(store) == before


def test_transaction_is_atomic(populated_store):
    before = dump_study(populated_store)
    with pytest.raises(ZeroDivisionError), populated_store.transaction():
        populated_store.write_labels("topic", {0: Label("a")})
        populated_store.write_scores("topic", np.ones((6, 1)))
        populated_store.write_document("note", b"2")
        assert (populated_store.read_document("note"), populated_store.read_labels("topic")) == (
            b"2",
            {0: Label("a")},
        )
        raise ZeroDivisionError
    with pytest.raises(StoreError, match="rolled back"), populated_store.transaction():
        populated_store.write_document("note", b"2")
        with pytest.raises(StoreError, match="no account"):
            populated_store.write_labels("topic", {9: Label("a")})
    with pytest.raises(StoreError, match="read-only transaction"), populated_store.transaction(write=False):
        populated_store.write_document("note", b"2")
    assert dump_study(populated_store) == before


def test_write_transactions_are_serialized(store, other_store):
    def increment_counter(writer):
        for _ in range(8):
            with writer.transaction():
                documents.save_record(writer, "count", (documents.load_record(writer, "count", int) or 0) + 1)

    with ThreadPoolExecutor() as threads:
        list(threads.map(increment_counter, [store, other_store, store]))
    assert documents.load_record(store, "count", int) == 24


def test_read_transaction_sees_snapshot_without_blocking_writer(store, other_store):
    store.append_batch(make_first_batch())
    batch = make_second_batch()
    # Neo4j shows a revised profile at once, but not a closure.
    del batch.revised[0]
    before = dump_study(store)
    with other_store.transaction(write=False):
        store.append_batch(batch)
        store.write_document("later", b"1")
        assert dump_study(other_store) == before
    assert dump_study(other_store) == dump_study(store) != before


def test_crawl_lock_is_exclusive(store_location, other_store):
    with open_store(store_location) as store:
        with store.acquire_crawl_lock():
            with (
                pytest.raises(StoreError, match="Another process is crawling"),
                other_store.acquire_crawl_lock(),
            ):
                pass
            store.create({})
            store.append_batch(make_first_batch())
            other_store.write_labels("topic", {0: Label("a")})
        with other_store.acquire_crawl_lock():
            other_store.append_batch(make_second_batch())
        assert len(store.read_ids()) == 6


def test_erase_account_preserves_steps_and_lists(populated_store):
    populated_store.write_labels("topic", {0: Label("a"), 3: Label("b")})
    populated_store.write_scores("topic", np.ones((6, 2)))
    before = dump_crawl(populated_store)
    populated_store.erase_accounts({0: "read", 4: "unread"})
    populated_store.scrub_free_space()
    before["accounts"][0] = StoredAccount(0, "read", {})
    before["accounts"][4] = StoredAccount(4, "unread", {}, "forgotten")
    before["closed"][4] = "forgotten"
    assert dump_crawl(populated_store) == before
    assert populated_store.read_labels("topic") == {3: Label("b")}
    assert np.isnan(populated_store.read_scores("topic")).all(axis=1).tolist() == [
        True,
        False,
        False,
        False,
        True,
        False,
    ]


def test_studies_are_isolated(populated_store, new_location):
    before = dump_study(populated_store)
    with open_store(new_location("neo4j" if "://" in populated_store.location else "sqlite")) as second_study:
        second_study.create({"note": b"0"})
        second_study.append_batch(make_first_batch())
        second_study.write_labels("topic", {0: Label("a")})
        second_study.erase_accounts({1: "erased"})
        with populated_store.acquire_crawl_lock(), second_study.acquire_crawl_lock():
            assert len(second_study.read_ids()) == 4
    assert dump_study(populated_store) == before


def test_refusal_codes_are_stable():
    assert serialization.REASONS[:8] == (
        "gone",
        "private",
        "opted_out",
        "too_large",
        "incomplete",
        "outside",
        "forgotten",
        "not_mutual",
    )


def test_append_batch_drops_missing_profile_values(store):
    missing = dict(enumerate([None, float("nan"), np.float32("inf"), pd.NA, pd.NaT]))
    present = {"count": np.int64(0), "flag": np.False_, "ratio": 0.5, "text": ""}
    profile = {str(key): value for key, value in missing.items()} | present
    store.append_batch(Batch(accounts=[StoredAccount(0, "a", profile), StoredAccount(1, "b", {})]))
    store.append_batch(Batch(revised=[StoredAccount(1, "b", profile)]))
    assert [account.profile for account in store.read_accounts()] == [present, present]
    with pytest.raises(InputError, match="'tags' of 'c' holds a list"):
        store.append_batch(Batch(accounts=[StoredAccount(2, "c", {"tags": ["x"]})]))
