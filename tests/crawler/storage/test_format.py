"""Migration of format 1 studies."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from adjustedwalk.crawler import StoreError, Study
from adjustedwalk.crawler.storage.migrations import FORMAT, MIGRATIONS
from tests.neo4j_server import run_cypher

from . import format_1
from .format_1.source import RingSource

EXPECTED = json.loads(format_1.EXPECTED_PATH.read_text())
KILL_BEFORE_COMMIT = """
import os, signal, sys
from adjustedwalk.crawler.storage.migrations import validation
from adjustedwalk.crawler.storage.registry import open_store
validation.validate_structure = lambda store: os.kill(os.getpid(), signal.SIGKILL)
open_store(sys.argv[1]).exists()
"""


def execute_sql(location, statement):
    with closing(sqlite3.connect(location, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def read_format(location):
    if "://" in location:
        return run_cypher(location, "MATCH (s:Study {study: $study}) RETURN s.format")[0][0]
    return execute_sql(location, "PRAGMA user_version")[0][0]


def read_migration_names(location):
    if "://" in location:
        return run_cypher(location, "MATCH (s:Study {study: $study}) RETURN s.migrations")[0][0]
    return [name for (name,) in execute_sql(location, "SELECT name FROM migrations")]


def test_format_1_study_migrates_and_resumes(store_location):
    format_1.restore(store_location)
    with Study(store_location) as study:
        assert len(study.store.read_steps().chain) == 300
        assert read_format(store_location) == FORMAT
        assert read_migration_names(store_location) == [migration.name for migration in MIGRATIONS]
        assert format_1.summarize_study(study) == EXPECTED
        assert study.status().variables[0].answered == 49
        share = study.estimate().get("share", "low")
        assert abs(share.value - 0.4) < 3 * share.se < 0.5
        assert study.crawl(RingSource(), steps=400).progress.steps == 400
        assert len(study.draw_labels(5).sheet) == 5
        study.store.verify_integrity()


def test_killed_migration_leaves_format_1_intact(store_location):
    format_1.restore(store_location)
    process = subprocess.run([sys.executable, "-c", KILL_BEFORE_COMMIT, store_location], timeout=120)
    assert (process.returncode, read_format(store_location)) == (-signal.SIGKILL, 1)
    with Study(store_location) as study:
        assert format_1.summarize_study(study) == EXPECTED


def test_read_only_format_1_file_opens_unchanged(new_location, monkeypatch):
    path = Path(new_location("sqlite"))
    format_1.restore(str(path))
    original = path.read_bytes()
    # File permissions do not apply to root, which CI may use.
    monkeypatch.setattr(os, "access", lambda *arguments: False)
    with Study(path) as study:
        assert format_1.summarize_study(study) == EXPECTED
        with pytest.raises(StoreError, match="read-only"):
            study.store.write_document("note", b"1")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (original, [path])


@pytest.mark.parametrize(
    ("table", "column"),
    [*(("batches", name) for name in ("steps", "lists", "entries", "ties", "checks")), ("scores", "data")],
)
def test_partly_zeroed_format_1_file_is_not_migrated(new_location, table, column):
    location = new_location("sqlite")
    format_1.restore(location)
    ((row_id,),) = execute_sql(location, f"SELECT rowid FROM {table} ORDER BY length({column}) DESC LIMIT 1")
    with closing(sqlite3.connect(location)) as connection, connection.blobopen(table, column, row_id) as blob:
        blob[-32:] = bytes(32)
    with Study(location) as study, pytest.raises(StoreError, match="is damaged"):
        study.status()
    assert read_format(location) == 1


def test_inconsistent_format_1_graph_is_not_migrated(new_location):
    location = new_location("neo4j")
    format_1.restore(location)
    run_cypher(location, "MATCH (b:Batch {study: $study}) REMOVE b.steps")
    with Study(location) as study, pytest.raises(StoreError, match="is damaged"):
        study.status()
    assert read_format(location) == 1
