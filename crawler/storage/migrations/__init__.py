"""Named migrations, which each study records as they are applied.

To change the stored format, add a module with an `apply_sqlite` and an `apply_neo4j` function, and append it
to `MIGRATIONS`. Pending migrations run in one transaction when a study is opened, so a killed process leaves
the study unchanged. A new SQLite study is the format 1 schema plus every migration, and a read-only file is
migrated in a temporary copy, so the stores implement the current format only.

Documents need no migration to gain a field that has a default. Neo4j indexes belong in `neo4j.schema.SCHEMA`,
which is applied before the migrations.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
lazy import sqlite3

from ...errors import StoreError
from . import add_checksums, add_rounds

FORMAT = 2
"""The current format. Increment it with the first migration after a release."""


class Migration(NamedTuple):
    name: str
    apply_sqlite: Callable[[sqlite3.Connection], None]
    apply_neo4j: Callable[[Callable[..., list[list[Any]]]], None]
    """Receives a function that runs a Cypher query with keyword parameters, and returns its rows."""


MIGRATIONS = (
    Migration("add_checksums", add_checksums.apply_sqlite, add_checksums.apply_neo4j),
    Migration("add_rounds", add_rounds.apply_sqlite, add_rounds.apply_neo4j),
)


def find_pending_migrations(location: str, version: int, applied_names: Sequence[str]) -> list[Migration]:
    """Return the migrations that a study of format `version` lacks.

    Raises:
        StoreError: The format is unsupported, or `applied_names` is not a prefix of `MIGRATIONS`.
    """
    known_names = [migration.name for migration in MIGRATIONS[: len(applied_names)]]
    if version > FORMAT or list(applied_names) != known_names or (version == 1) == bool(applied_names):
        raise StoreError(
            f"{location} is in format {version} with the migrations {list(applied_names)}; "
            f"expected at most format {FORMAT}. If a newer version wrote it, upgrade adjustedwalk; "
            "otherwise it is damaged.",
            code="unsupported_format",
            value=version,
        )
    return list(MIGRATIONS[len(applied_names) :])
