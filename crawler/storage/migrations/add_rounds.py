"""Format 2: add the rounds of a uniform sample, and the times at which profiles were fetched."""

from collections.abc import Callable
from typing import Any
lazy import sqlite3


def apply_sqlite(connection: sqlite3.Connection) -> None:
    for column in ("rounds", "fetch_times"):
        connection.execute(f"ALTER TABLE batches ADD COLUMN {column} BLOB NOT NULL DEFAULT x''")


def apply_neo4j(run_query: Callable[..., list[list[Any]]]) -> None:
    """Do nothing: a missing property is an empty chunk."""
