"""Selection of the backend for a study's location."""

import os

from ..errors import StoreError
from ..io.paths import expand_user_path
from .base import Store
lazy from .neo4j.store import Neo4jStore
lazy from .sqlite.store import SqliteStore

_SQLITE_HEADER = b"SQLite format 3\0"


def is_study(location: str) -> bool:
    """Return whether `location` names a study, as opposed to a table."""
    if "://" in location:
        return True
    path = expand_user_path(location)
    if path.is_fifo():
        # Reading the header would consume the pipe's first rows.
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def open_store(location: str | os.PathLike[str]) -> Store:
    """Return the store for a file path or neo4j://HOST:PORT/NAME, without connecting to it."""
    location = os.fspath(location)
    if not location:
        raise StoreError(
            "The study's location is empty; expected a file path or neo4j://HOST:PORT/NAME.",
            code="invalid_location",
            parameter="location",
        )
    return Neo4jStore(location) if "://" in location else SqliteStore(location)
