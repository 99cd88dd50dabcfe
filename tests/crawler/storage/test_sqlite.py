"""Behaviour specific to the SQLite backend."""

import contextlib
import os
import sqlite3
import stat

import filelock
import pytest

from adjustedwalk.crawler.errors import StoreError
from adjustedwalk.crawler.models import Batch, StoredAccount
from adjustedwalk.crawler.storage.migrations import FORMAT
from adjustedwalk.crawler.storage.registry import open_store
from adjustedwalk.crawler.storage.sqlite import connection as sqlite_connection

from .samples import dump_study, make_first_batch, make_second_batch


@pytest.fixture
def store_location(tmp_path):
    return tmp_path / "a study?#%20.db"


def execute_sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def assert_rejected_unchanged(path, message):
    before = read_files(path.parent)
    with open_store(path) as store:
        for operation in (store.exists, store.read_ids, lambda: store.create({})):
            with pytest.raises(StoreError, match=message):
                operation()
    assert read_files(path.parent) == before


def test_all_files_are_owner_only(store_location):
    store_location.touch(0o644)
    with open_store(store_location) as store, store.acquire_crawl_lock():
        store.create({})
        store.append_batch(make_first_batch())
        modes = {path.suffix: stat.S_IMODE(path.stat().st_mode) for path in store_location.parent.iterdir()}
    assert modes == {".db": 0o600, ".db-wal": 0o600, ".db-shm": 0o600, ".lock": 0o600}


def test_exists_and_failed_creation_leave_no_files(store_location):
    with open_store(store_location) as store:
        assert not store.exists()
        with pytest.raises(ZeroDivisionError), store.acquire_crawl_lock(), store.begin_creation():
            raise ZeroDivisionError
    with open_store(store_location.parent / "absent" / "study.db") as store:
        with pytest.raises(StoreError, match="directory"), store.acquire_crawl_lock():
            pass
        with pytest.raises(StoreError, match="directory"):
            store.create({})
    assert read_files(store_location.parent) == {}


@pytest.mark.parametrize("content", [b"\n", b"a,b\n", b"source,target\n" * 500])
def test_non_database_file_is_rejected_unchanged(store_location, content):
    store_location.write_bytes(content)
    assert_rejected_unchanged(store_location, "is not a study")


def test_foreign_database_is_rejected_unchanged(store_location):
    execute_sql(store_location, "CREATE TABLE accounts (id)")
    assert_rejected_unchanged(store_location, "is not a study")


def test_directory_is_rejected(tmp_path):
    with pytest.raises(StoreError, match="is not a file"):
        open_store(tmp_path).exists()


def test_newer_format_is_rejected_unchanged(populated_store, store_location):
    populated_store.close()
    execute_sql(store_location, f"PRAGMA user_version = {FORMAT + 1}")
    assert_rejected_unchanged(store_location, "upgrade adjustedwalk")


def test_truncated_file_is_reported_as_damaged(populated_store, store_location):
    populated_store.close()
    os.truncate(store_location, store_location.stat().st_size // 2)
    with pytest.raises(StoreError, match="is damaged"):
        dump_study(populated_store)


def test_study_in_read_only_directory_is_readable(populated_store, store_location, monkeypatch):
    before = dump_study(populated_store)
    populated_store.close()
    # File permissions do not apply to root, which CI may operation.
    monkeypatch.setattr(sqlite_connection.os, "access", lambda *arguments: False)
    assert dump_study(populated_store) == before
    assert list(read_files(store_location.parent)) == [store_location.name]
    with pytest.raises(StoreError, match="read-only"):
        populated_store.write_document("note", b"2")


def test_full_disk_rolls_back_only_current_batch(store):
    store.append_batch(make_first_batch())
    before = dump_study(store)
    store._database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="is full"):
        store.append_batch(Batch(accounts=[StoredAccount(4, "large", {"text": "x" * 100_000})]))
    assert dump_study(store) == before
    store.close()
    store.append_batch(make_second_batch())
    assert len(store.read_ids()) == 6


@pytest.mark.parametrize(
    ("version", "is_affected"),
    [((3, 44, 6), False), ((3, 45, 1), True), ((3, 50, 7), False), ((3, 51, 2), True), ((3, 51, 3), False)],
)
def test_writers_hold_file_lock_if_sqlite_has_wal_reset_bug(
    store, store_location, monkeypatch, version, is_affected
):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    lock = filelock.FileLock(f"{store_location}.write-lock", blocking=False)
    expectation = pytest.raises(filelock.Timeout) if is_affected else contextlib.nullcontext()
    with store.transaction(), expectation, lock:
        pass
    with lock:
        assert store.read_document("note") == b'"first"'
