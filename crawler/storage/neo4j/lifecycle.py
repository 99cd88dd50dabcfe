"""Creation, migration, locks and transactions of a Neo4j study.

Neo4j has no snapshot isolation. Every writer therefore locks the Study node, and a reader takes that lock
briefly to read the batch count, then ignores later batches.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import batched
from typing import Any, NamedTuple

import neo4j
import tenacity

from ...errors import StoreError
from ..errors import make_exists_error, make_locked_error, make_not_found_error
from ..migrations import FORMAT, MIGRATIONS, Migration, find_pending_migrations
from ..packed import PackedStore
from . import schema
from .connection import Server
from .lock import CrawlLock
lazy from ..migrations.validation import validate_structure

WRITE_TIMEOUT_SECONDS = 600.0
"""The server ends a longer write, so that a suspended writer cannot lock a study indefinitely."""
_CONCURRENT_TRANSACTIONS = 4
_STATEMENTS_PER_LOCK = 16
"""How many concurrent statements run before other writers can lock the Study node."""

LOCK_STUDY = "MATCH (s:Study {study: $study}) SET s.locked = true REMOVE s.locked WITH s "
UPDATE_STUDY = "MATCH (s:Study {study: $study}) SET s += $properties"
_READ_STATE = f"""{LOCK_STUDY}
RETURN properties(s), COLLECT {{
    MATCH (d:Document {{study: $study}}) WHERE $documents AND d.name IS NOT NULL
    RETURN [d.name, CASE WHEN d.size <= 65536 THEN d.body END]
}}
"""


class StudyState(NamedTuple):
    """The state that a transaction reads when it begins."""

    properties: dict[str, Any]
    """Of the Study node: format, migrations, holder, batch and account counts, and checksums."""
    documents: dict[str, str | None]
    """In a read transaction, every document's body, or None if it is large."""


class Neo4jLifecycle(PackedStore):
    def __init__(self, location: str) -> None:
        self._server = Server(location)
        super().__init__(location)
        self._write_transaction: neo4j.Transaction | None = None
        self._cached_state: StudyState | None = None
        self._post_commit_callbacks: list[Callable[[], None]] = []
        self._holder: str | None = None
        self._is_creating = False
        self._is_migrating = False

    def exists(self) -> bool:
        rows = self._server.run("MATCH (s:Study {study: $study}) RETURN properties(s)")
        if not rows:
            return False
        if self._find_pending_migrations(rows[0][0]) and rows[0][0].get("ready"):
            self._migrate()
        return bool(rows[0][0].get("ready")) or self._is_creating

    def _find_pending_migrations(self, properties: dict[str, Any]) -> list[Migration]:
        if not isinstance(properties.get("format"), int):
            raise StoreError(
                f"{self.location} is not a study: other data in that database uses its name.",
                code="not_a_study",
            )
        return find_pending_migrations(self.location, properties["format"], properties.get("migrations", []))

    def _migrate(self) -> None:
        with self._mutex:
            self._create_schema()
            try:
                self._is_migrating = True
                with self.transaction():
                    pending = self._find_pending_migrations(self._get_state().properties)
                    for migration in pending:
                        migration.apply_neo4j(self._run_query)
                    self._run_query(UPDATE_STUDY, properties=_get_format_properties())
                    self._cached_state = None
                    if len(pending) == len(MIGRATIONS):
                        validate_structure(self)
            finally:
                self._is_migrating = False

    @contextmanager
    def begin_creation(self) -> Iterator[None]:
        # A transaction must fit in the server's heap, so creation uses many, and sets `ready` in the last.
        with self._mutex, nullcontext() if self._holder else self.acquire_crawl_lock():
            if self.exists():
                raise make_exists_error(self.location)
            self._create_schema()
            self._delete_incomplete_study()
            self._server.run(
                """CREATE (s:Study {study: $study, ready: false, holder: $holder, batches: 0, accounts: 0})
                SET s += $properties, s.burnInBound = 0""",
                holder=self._holder,
                properties=_get_format_properties(),
            )
            try:
                self._is_creating = True
                yield
                with self.transaction():
                    self._run_query(UPDATE_STUDY, properties={"ready": True})
            except BaseException:
                with suppress(StoreError):
                    self._delete_incomplete_study()
                raise
            finally:
                self._is_creating = False

    # Concurrent schema creation conflicts despite IF NOT EXISTS.
    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(StoreError),
        stop=tenacity.stop_after_attempt(8),
        wait=tenacity.wait_random(0.1, 1),
        reraise=True,
    )
    def _create_schema(self) -> None:
        for statement in schema.SCHEMA:
            self._server.run(statement)

    def _delete_incomplete_study(self) -> None:
        query = "MATCH (s:Study {study: $study, ready: false, holder: $holder}) RETURN 1"
        if self._server.run(query, holder=self._holder):
            for statement in schema.DELETE_STUDY:
                self._server.run(statement, timeout=0)

    def close(self) -> None:
        with self._mutex:
            # The crawl lock needs the driver's connections.
            if self._holder is None:
                self._server.close()

    @contextmanager
    def acquire_crawl_lock(self) -> Iterator[None]:
        self.exists()
        lock = CrawlLock(self._server)
        try:
            if not lock.acquire():
                raise make_locked_error(self.location)
            self._holder = lock.holder
            yield
        finally:
            if self._holder == lock.holder:
                self._holder = None
            lock.release()

    def _translate_errors(self) -> AbstractContextManager[None]:
        return self._server.translate_errors()

    @contextmanager
    def _begin_transaction(self, *, write: bool) -> Iterator[None]:
        self._cached_state, self._post_commit_callbacks = None, []
        with self._begin_write() if write else nullcontext():
            is_outdated = not self._is_migrating and self._find_pending_migrations(
                self._get_state().properties
            )
            if not is_outdated:
                yield
        if is_outdated:
            self._migrate()
            with self._begin_transaction(write=write):
                yield
            return
        for callback in self._post_commit_callbacks:
            callback()

    def _run_concurrently(self, statements: Iterable[schema.Statement]) -> None:
        """Run each statement in its own transaction. They must lock disjoint sets of accounts only."""

        def run_statement(statement: schema.Statement) -> None:
            self._server.run(statement[0], timeout=WRITE_TIMEOUT_SECONDS, **statement[1])

        for group in batched(statements, _STATEMENTS_PER_LOCK, strict=False):
            # The lock on the Study node excludes a crawl's batch, with which these could deadlock.
            with self._begin_write(), ThreadPoolExecutor(_CONCURRENT_TRANSACTIONS) as executor:
                list(executor.map(run_statement, group))

    @contextmanager
    def _begin_write(self) -> Iterator[None]:
        with self._translate_errors(), self._server.open_session() as session:
            try:
                with session.begin_transaction(timeout=WRITE_TIMEOUT_SECONDS) as self._write_transaction:
                    self._get_state()
                    yield
            finally:
                self._write_transaction = self._cached_state = None

    def _run_query(self, query: str, /, **parameters: Any) -> list[list[Any]]:
        if self._write_transaction is None:
            return self._server.run(query, **parameters)
        return self._write_transaction.run(query, self._server.bind_parameters(parameters)).values()

    def _get_state(self) -> StudyState:
        if self._cached_state is None:
            rows = self._run_query(_READ_STATE, documents=self._write_transaction is None)
            properties, documents = rows[0] if rows else ({}, [])
            if not (properties.get("ready") or (rows and self._is_creating)):
                raise make_not_found_error(self.location)
            if self._holder not in (None, properties.get("holder")):
                raise StoreError(
                    f"Another process acquired the lock of {self.location} while this one was disconnected.",
                    code="lock_lost",
                )
            self._cached_state = StudyState(properties, dict(documents))
        return self._cached_state


def _get_format_properties() -> dict[str, object]:
    return {"format": FORMAT, "migrations": [migration.name for migration in MIGRATIONS]}
