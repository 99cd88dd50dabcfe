"""The crawl lock in Neo4j, which has no advisory locks.

The holder keeps open a transaction with identifying metadata, which the server ends as soon as the process
dies. SHOW TRANSACTIONS may cover only one server and one user, so the holder also renews a lease node, which
contenders with another server or user honour until it expires. The Study node records the holder as a fencing
token, so a holder whose lock has expired cannot write.
"""

import secrets
import threading
from contextlib import ExitStack, suppress

from ...errors import StoreError
from .connection import Server

LEASE_SECONDS = 20.0
RENEWAL_SECONDS = 4.0

_COUNT_OTHER_TRANSACTIONS = """
SHOW TRANSACTIONS YIELD metaData, status
WHERE metaData.adjustedwalk = $study AND metaData.holder <> $holder AND NOT status STARTS WITH 'Terminated'
RETURN count(*)
"""
_COUNT_OTHER_LEASES = """
MATCH (lease:CrawlLease {name: $study}) WHERE lease.scope <> $scope AND lease.expires > timestamp()
RETURN count(*)
"""
_RENEW_LEASE = """
MERGE (lease:CrawlLease {name: $study, holder: $holder})
SET lease.scope = $scope, lease.expires = timestamp() + $milliseconds
"""
_DELETE_LEASES = """
MATCH (lease:CrawlLease {name: $study}) WHERE lease.holder = $holder OR lease.expires < timestamp()
DELETE lease
"""


class CrawlLock:
    def __init__(self, server: Server) -> None:
        self.holder = secrets.token_hex(8)
        self._server = server
        self._scope = ""
        self._released = threading.Event()
        self._renewal_thread = threading.Thread(target=self._renew_until_released, daemon=True)
        self._transaction = ExitStack()

    def acquire(self) -> bool:
        """Return whether the lock was acquired. Call `release` in either case."""
        # Registering before checking ensures that of two simultaneous contenders at least one sees the other.
        self._renew()
        for query in (_COUNT_OTHER_TRANSACTIONS, _COUNT_OTHER_LEASES):
            if self._server.run(query, holder=self.holder, scope=self._scope)[0][0]:
                return False
        self._server.run("MATCH (s:Study {study: $study}) SET s.holder = $holder", holder=self.holder)
        self._renewal_thread.start()
        return True

    def release(self) -> None:
        self._released.set()
        if self._renewal_thread.is_alive():
            self._renewal_thread.join()
        self._close_transaction(self._transaction)
        with suppress(StoreError):
            self._server.run(_DELETE_LEASES, holder=self.holder)

    def _renew(self) -> None:
        with self._server.translate_errors(), ExitStack() as stack:
            session = stack.enter_context(self._server.open_session())
            metadata = {"adjustedwalk": self._server.study, "holder": self.holder}
            summary = session.begin_transaction(metadata, LEASE_SECONDS).run("RETURN 1").consume()
            self._scope = f"{self._server.username}@{summary.server.address}"
            previous, self._transaction = self._transaction, stack.pop_all()
        self._close_transaction(previous)
        self._server.run(
            _RENEW_LEASE, holder=self.holder, scope=self._scope, milliseconds=LEASE_SECONDS * 1000
        )

    def _close_transaction(self, transaction: ExitStack) -> None:
        # A transaction on a lost connection has already ended.
        with suppress(StoreError), self._server.translate_errors():
            transaction.close()

    def _renew_until_released(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            with suppress(StoreError):
                self._renew()
