"""Opening a study's SQLite file: the base schema, format detection and error translation.

The format is the file's `user_version`. Its tables are:

- documents: JSON by name, such as the settings, progress, variables and draws.
- accounts: `serial` counts from 0 in order of discovery, and `profile` is JSON.
- labels: the answer that counts, and each labeller's own as JSON.
- scores: little-endian float64, `width` per account, in chunks of 16,384 accounts.
- batches: one row per write, with a chunk of each column of `PackedBatch`. Appending takes constant time.
- checksums, migrations: CRC-32 values by name, and the applied migrations.
"""

import os
import sqlite3
from pathlib import Path

from ...errors import StoreError
from ..errors import make_damage_error
from ..migrations import FORMAT, Migration, find_pending_migrations

APPLICATION_ID = int.from_bytes(b"AdjW")
FILE_MODE = 0o600
"""SQLite gives the -wal and -shm files the mode of the main file."""
BUSY_TIMEOUT_SECONDS = 60

FORMAT_1_SCHEMA = (
    "CREATE TABLE documents (name TEXT PRIMARY KEY, body BLOB NOT NULL)",
    """CREATE TABLE accounts (
        serial INTEGER PRIMARY KEY, id TEXT NOT NULL, closed TEXT, profile TEXT NOT NULL
    )""",
    "CREATE INDEX closed_accounts ON accounts (serial, closed) WHERE closed IS NOT NULL",
    """CREATE TABLE batches (
        number INTEGER PRIMARY KEY, steps BLOB NOT NULL, lists BLOB NOT NULL, checks BLOB NOT NULL,
        ties BLOB NOT NULL, entries BLOB NOT NULL
    )""",
    """CREATE TABLE labels (
        variable TEXT, account INTEGER REFERENCES accounts, label TEXT, answers TEXT NOT NULL,
        PRIMARY KEY (variable, account)
    ) WITHOUT ROWID""",
    """CREATE TABLE scores (
        variable TEXT NOT NULL, piece INTEGER NOT NULL, width INTEGER NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (variable, piece)
    )""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "PRAGMA user_version = 1",
)

_ERROR_BY_RESULT_CODE = {
    sqlite3.SQLITE_NOTADB: ("not_a_study", "{} is not a study, or its header is damaged."),
    sqlite3.SQLITE_FULL: (
        "disk_full",
        "The disk that holds {} is full. The last write was rolled back: free some space and retry.",
    ),
    sqlite3.SQLITE_IOERR: (
        "disk_error",
        "The disk that holds {} failed or is full. The last write was rolled back: check the disk and retry.",
    ),
    sqlite3.SQLITE_BUSY: ("study_busy", "Another program has locked {} for a minute. Close it and retry."),
    sqlite3.SQLITE_READONLY: (
        "study_read_only",
        "{} is read-only. Copy it to a writable directory with `Study.copy()`.",
    ),
    sqlite3.SQLITE_CANTOPEN: ("study_unreadable", "{} cannot be opened. Check its permissions."),
}
_READ_ERROR_NAMES = {f"SQLITE_IOERR_{name}" for name in ("READ", "SHORT_READ", "DATA", "CORRUPTFS")}


def has_wal_reset_bug(version: tuple[int, int, int]) -> bool:
    """Return whether a checkpoint can race with a commit: see sqlite.org/wal.html#walresetbug."""
    return not (version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45))


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def connect(path: Path | None) -> sqlite3.Connection:
    """Open an existing file, or with None a private temporary database."""
    uri = ""
    if path is not None:
        # A reader in WAL mode creates side files, which a read-only directory rejects.
        is_immutable = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        uri = f"{path.as_uri()}?{'mode=ro&immutable=1' if is_immutable else 'mode=rw'}"
    return sqlite3.connect(
        uri, uri=True, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )


def configure_connection(connection: sqlite3.Connection) -> None:
    connection.executescript(
        f"""PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF;
        PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON; PRAGMA journal_size_limit = {2**24}"""
    )


def contains_study(connection: sqlite3.Connection, path: Path, location: str) -> bool:
    """Return False for an empty database, which a kill during creation leaves.

    Raises:
        StoreError: The file holds other data, or is truncated.
    """
    application_id, version, page_size, table_count = connection.execute(
        """SELECT *, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version, pragma_page_size"""
    ).fetchone()
    file_size, wal_path = path.stat().st_size, Path(f"{path}-wal")
    # SQLite treats any one-byte file as an empty database.
    if application_id != APPLICATION_ID and (application_id or version or table_count or file_size == 1):
        raise _make_error(sqlite3.SQLITE_NOTADB, location)
    # SQLite pads a partial page with zeros. It is legitimate only while the WAL still holds that page.
    if file_size % page_size and not (wal_path.exists() and wal_path.stat().st_size):
        raise make_damage_error(location, f"the file is truncated at {file_size:,} bytes")
    return bool(application_id)


def read_pending_migrations(connection: sqlite3.Connection, location: str) -> list[Migration]:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    rows = connection.execute("SELECT name FROM migrations ORDER BY rowid") if 1 < version <= FORMAT else ()
    return find_pending_migrations(location, version, [name for (name,) in rows])


def apply_migrations(connection: sqlite3.Connection, migrations: list[Migration]) -> None:
    """Apply and record `migrations` in the caller's transaction."""
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT NOT NULL)")
    for migration in migrations:
        migration.apply_sqlite(connection)
        connection.execute("INSERT INTO migrations VALUES (?)", [migration.name])
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def translate_error(error: sqlite3.Error, location: str) -> StoreError:
    result_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if result_code in _ERROR_BY_RESULT_CODE and error.sqlite_errorname not in _READ_ERROR_NAMES:
        return _make_error(result_code, location)
    if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError | sqlite3.DataError):
        return StoreError(f"{location} rejected an operation: {error}.", code="store_rejected")
    # All queries are fixed, so an unknown column or undecodable text also indicates damage.
    return make_damage_error(location, f"SQLite reports {str(error)[:100]!r}")


def _make_error(result_code: int, location: str) -> StoreError:
    code, template = _ERROR_BY_RESULT_CODE[result_code]
    return StoreError(template.format(location), code=code, parameter="location", value=location)
