"""Connection to a Neo4j server: URL parsing, credentials and error translation."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import neo4j
from neo4j import exceptions

from ...errors import StoreError

SCHEMES = ("neo4j", "neo4j+s", "neo4j+ssc", "bolt", "bolt+s", "bolt+ssc")
CONNECT_TIMEOUT_SECONDS = 10
QUERY_TIMEOUT_SECONDS = 120

_STUDY_NAME_PATTERN = re.compile(r"[\w.-]{1,200}")
_CONNECTION_ERRORS = (
    exceptions.ServiceUnavailable,
    exceptions.SessionExpired,
    exceptions.DatabaseUnavailable,
    exceptions.ConnectionAcquisitionTimeoutError,
)

# Without a handler, Python prints the driver's log of a failure in addition to the translated error.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


class TransientStoreError(StoreError):
    """A server failure that a retry may resolve."""


_UNLOGGED_TYPES: dict[type, type] = {
    base: type(base.__name__, (base,), {"__repr__": lambda _: "..."}) for base in (list, dict, bytes)
}
"""The driver calls `repr` on all parameters even if logging is off, which takes longer than to send them."""


class Server:
    """The server at neo4j://HOST:PORT/NAME. `study` is NAME."""

    def __init__(self, location: str) -> None:
        self.uri, self.study = _parse_location(location)

    @property
    def username(self) -> str:
        return os.environ.get("NEO4J_USERNAME") or "neo4j"

    @cached_property
    def _driver(self) -> neo4j.Driver:
        password = os.environ.get("NEO4J_PASSWORD")
        return neo4j.GraphDatabase.driver(
            self.uri,
            auth=(self.username, password) if password else None,
            connection_timeout=CONNECT_TIMEOUT_SECONDS,
            connection_acquisition_timeout=CONNECT_TIMEOUT_SECONDS,
            notifications_min_severity="OFF",
            telemetry_disabled=True,
        )

    def close(self) -> None:
        if "_driver" in vars(self):
            self._driver.close()
            del self._driver

    def open_session(self) -> neo4j.Session:
        return self._driver.session(database=os.environ.get("NEO4J_DATABASE") or None, fetch_size=-1)

    def run(
        self, query: str, /, *, timeout: float = QUERY_TIMEOUT_SECONDS, **parameters: object
    ) -> list[list[Any]]:
        """Run an auto-commit query with `$study` bound, and return its rows. `timeout=0` sets no limit."""
        with self.translate_errors(), self.open_session() as session:
            return session.run(neo4j.Query(query, timeout=timeout), self.bind_parameters(parameters)).values()

    def bind_parameters(self, parameters: Mapping[str, object]) -> dict[str, object]:
        """Return `parameters` with `study`, and with containers and bytes that the driver does not log."""
        return {
            name: _UNLOGGED_TYPES[type(value)](value) if type(value) in _UNLOGGED_TYPES else value
            for name, value in parameters.items()
        } | {"study": self.study}

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        prefix = f"Neo4j at {self.uri}"
        try:
            yield
        except exceptions.AuthError:
            raise StoreError(
                f"{prefix} rejected the user or password. Set NEO4J_USERNAME and NEO4J_PASSWORD.",
                code="authentication_failed",
            ) from None
        except _CONNECTION_ERRORS as error:
            raise TransientStoreError(
                f"{prefix} cannot be reached. Check the address, and that the server is running.",
                code="server_unreachable",
            ) from error
        except exceptions.Neo4jError as error:
            raise _translate_server_error(error, prefix) from error
        except exceptions.DriverError as error:
            raise StoreError(f"{prefix} cannot be used: {error}", code="driver_error") from error


def _parse_location(location: str) -> tuple[str, str]:
    """Return the server's URI and the study's name. Errors omit `location`, which may hold a password."""
    if "@" in location:
        raise StoreError(
            "A password in the URL would appear in process lists and logs. Remove it, and set "
            "NEO4J_USERNAME and NEO4J_PASSWORD.",
            code="password_in_location",
            parameter="location",
        )
    with suppress(ValueError):
        url = urlsplit(location)
        name = url.path.strip("/")
        is_valid_server = url.scheme in SCHEMES and url.hostname and url.port != 0
        if is_valid_server and _STUDY_NAME_PATTERN.fullmatch(name) and not (url.query or url.fragment):
            return f"{url.scheme}://{url.netloc}", name
    raise StoreError(
        "The URL is invalid; expected neo4j://HOST:PORT/NAME, with letters, digits, . - or _ in NAME.",
        code="invalid_location",
        parameter="location",
    )


def _translate_server_error(error: exceptions.Neo4jError, prefix: str) -> StoreError:
    code, message = error.code or "", (error.message or "").partition("\n")[0]
    if isinstance(error, exceptions.CypherSyntaxError):
        return StoreError(f"{prefix} must be version 5.26 or later. ({message})", code="unsupported_server")
    if "TimedOut" in code or code.endswith("LockClientStopped"):
        return TransientStoreError(f"{prefix} timed out. The study may be locked.", code="server_timeout")
    if "Memory" in code:
        return StoreError(f"{prefix} ran out of memory. Increase its heap size.", code="server_out_of_memory")
    error_type = TransientStoreError if error.is_retryable() or code.endswith("Terminated") else StoreError
    return error_type(f"{prefix} rejected a query: {message}", code="store_rejected")
