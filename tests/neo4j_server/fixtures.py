"""Fixtures for study locations in both backends, registered by tests/conftest.py."""

import json
import os
import secrets
from contextlib import ExitStack

import pytest
from filelock import FileLock

from . import URI, ServerUnavailableError, provide_neo4j, remove_study

_IS_EXTERNAL_SERVER = URI in os.environ


@pytest.fixture(scope="session")
def neo4j_uri(tmp_path_factory):
    """The address of a real server, whose password is then in the environment.

    The first pytest-xdist worker starts the server, and stops it after the last worker finishes.
    """
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    shared_directory = tmp_path_factory.getbasetemp().parent if worker else tmp_path_factory.getbasetemp()
    environment_path, startup_lock = (
        shared_directory / "neo4j.json",
        FileLock(shared_directory / "neo4j.lock"),
    )

    def wait_for_other_workers():
        with startup_lock:
            environment_path.unlink()
            for lock_path in shared_directory.glob("neo4j-user-*"):
                with FileLock(lock_path):
                    pass

    with ExitStack() as stack:
        with startup_lock:
            if not environment_path.exists():
                try:
                    environment_path.write_text(json.dumps(stack.enter_context(provide_neo4j())))
                except ServerUnavailableError as reason:
                    (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
                stack.callback(wait_for_other_workers)
            stack.enter_context(FileLock(shared_directory / f"neo4j-user-{worker}"))
            environment = json.loads(environment_path.read_text())
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in environment.items():
            patch.setenv(name, value)
        yield environment[URI]


@pytest.fixture
def new_location(request, tmp_path):
    """A function from "sqlite" or "neo4j" to an unused location."""
    neo4j_locations = []

    def make_location(backend):
        name = f"test-{secrets.token_hex(6)}"
        if backend == "sqlite":
            return str(tmp_path / f"{name}.db")
        neo4j_locations.append(f"{request.getfixturevalue('neo4j_uri')}/{name}")
        return neo4j_locations[-1]

    yield make_location
    for location in neo4j_locations if _IS_EXTERNAL_SERVER else ():
        remove_study(location)


@pytest.fixture(params=["sqlite", "neo4j"])
def store_location(request, new_location):
    """An unused location, parametrized by backend."""
    return new_location(request.param)
