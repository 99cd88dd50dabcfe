"""Creation, opening, migration, locks and transactions of a SQLite study."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec
lazy from filelock import FileLock, Timeout

from ...errors import StoreError
from ...io.paths import expand_user_path
from ..errors import make_damage_error, make_exists_error, make_locked_error, make_not_found_error
from ..migrations import MIGRATIONS
from ..packed import PackedStore
from . import connection as sqlite
lazy from ..migrations.validation import validate_structure

MAX_VERIFY_ON_OPEN_BYTES = 2**24
"""A file up to this size is verified completely on opening; a larger one as each part is read."""


class SqliteLifecycle(PackedStore):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._path = expand_user_path(location).resolve()
        self._connection: sqlite3.Connection | None = None

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None and not self.exists():
            raise make_not_found_error(self.location)
        assert self._connection is not None
        return self._connection

    def exists(self) -> bool:
        with self._mutex, self._translate_errors():
            if self._connection is None and self._path.exists():
                try:
                    self._open()
                except BaseException:
                    self.close()
                    raise
            return self._connection is not None

    def _open(self) -> None:
        if not self._path.is_file():
            raise StoreError(f"{self.location} is not a file; expected a study file.", code="not_a_study")
        self._connection = sqlite.connect(self._path)
        if not sqlite.contains_study(self._connection, self._path, self.location):
            self.close()
            return
        sqlite.configure_connection(self._connection)
        if sqlite.read_pending_migrations(self._connection, self.location):
            self._migrate()
        elif self._path.stat().st_size <= MAX_VERIFY_ON_OPEN_BYTES:
            self.verify_integrity()

    def _migrate(self) -> None:
        is_writable = sqlite.is_writable(self._path)
        if not is_writable:
            with closing(self._database) as original:
                self._connection = sqlite.connect(None)
                original.backup(self._connection)
        with self.transaction():
            # Another process may have migrated the file while this one waited for the write lock.
            pending = sqlite.read_pending_migrations(self._database, self.location)
            self._check_pages()
            try:
                sqlite.apply_migrations(self._database, pending)
            except TypeError as error:
                raise make_damage_error(self.location, f"a value has the wrong type ({error})") from error
            if len(pending) == len(MIGRATIONS):
                validate_structure(self)
        if not is_writable:
            self._database.execute("PRAGMA query_only = ON")

    def verify_integrity(self) -> None:
        with self.transaction(write=False):
            self._check_pages()
            super().verify_integrity()

    def _check_pages(self) -> None:
        (result,) = self._database.execute("PRAGMA integrity_check(1)").fetchone()
        self._require_intact(result == "ok", "page structure")

    @contextmanager
    def begin_creation(self) -> Iterator[None]:
        with self._mutex:
            if self.exists():
                raise make_exists_error(self.location)
            self._check_directory()
            try:
                with self._translate_errors():
                    self._path.touch(sqlite.FILE_MODE)
                    self._path.chmod(sqlite.FILE_MODE)
                    self._connection = sqlite.connect(self._path)
                    self._connection.execute("PRAGMA journal_mode = WAL")
                    sqlite.configure_connection(self._connection)
                with self.transaction():
                    if sqlite.contains_study(self._connection, self._path, self.location):
                        raise make_exists_error(self.location)
                    for statement in sqlite.FORMAT_1_SCHEMA:
                        self._connection.execute(statement)
                    sqlite.apply_migrations(self._connection, list(MIGRATIONS))
                    yield
            except BaseException:
                self.close()
                # A WAL file that outlives this connection belongs to another process.
                if not Path(f"{self._path}-wal").exists() and not self.exists():
                    self._path.unlink(missing_ok=True)
                raise

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def acquire_crawl_lock(self) -> AbstractContextManager[None]:
        return self._hold_file_lock("lock", timeout=0)

    def _serialize_writers(self) -> AbstractContextManager[None]:
        """Keep commits and checkpoints from overlapping, if this SQLite version can corrupt the file then."""
        if sqlite.has_wal_reset_bug(sqlite3.sqlite_version_info) and sqlite.is_writable(self._path):
            return self._hold_file_lock("write-lock", timeout=sqlite.BUSY_TIMEOUT_SECONDS)
        return nullcontext()

    @contextmanager
    def _hold_file_lock(self, suffix: str, *, timeout: float) -> Iterator[None]:
        self._check_directory()
        lock = FileLock(f"{self._path}.{suffix}", mode=sqlite.FILE_MODE, thread_local=False)
        with self._translate_errors():
            try:
                lock.acquire(timeout=timeout, poll_interval=0.005)
            except Timeout:
                raise make_locked_error(self.location) from None
        try:
            yield
        finally:
            # Unlinking a held lock is safe: filelock rejects a descriptor whose file was unlinked.
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()

    def _check_directory(self) -> None:
        if not self._path.parent.is_dir():
            raise StoreError(
                f"The directory of {self.location} does not exist. Create it first.", code="missing_directory"
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise sqlite.translate_error(error, self.location) from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise make_damage_error(self.location, f"a record cannot be decoded ({error})") from error
        except OSError as error:
            if not str(error.filename).startswith(str(self._path)):
                raise
            raise StoreError(
                f"{self.location} cannot be used: {error.strerror}.", code="file_error"
            ) from error

    @contextmanager
    def _begin_transaction(self, *, write: bool) -> Iterator[None]:
        database = self._database
        # The connection's context manager commits, or rolls back after an exception.
        with self._serialize_writers() if write else nullcontext(), self._translate_errors(), database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            # The first read starts the snapshot, and detects a migration by a newer version.
            if database.execute("PRAGMA user_version").fetchone()[0]:
                sqlite.read_pending_migrations(database, self.location)
            yield

    def scrub_free_space(self) -> None:
        with self._mutex, self._translate_errors():
            database = self._database
            with self._serialize_writers():
                # secure_delete misses the copies that page rebalancing leaves.
                database.execute("VACUUM")
                is_blocked, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_blocked:
            raise StoreError(
                f"Another program is reading {self.location}, so erased values remain until it exits.",
                code="scrub_blocked",
            )
