import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.browser", "tests.neo4j_server.fixtures"]

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a temporary directory. Fails on a traceback or an unexpected status."""

    def run(*arguments, status=0, env=None):
        process = subprocess.run(
            [sys.executable, "-m", "adjustedwalk.cli", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stderr
        return process

    return run


@pytest.fixture(scope="session")
def outside_data():
    """The directory of public networks and reference values, which are not distributed with the project."""
    directory = Path(os.environ.get("ADJUSTEDWALK_DATA", ""), "reference")
    if "ADJUSTEDWALK_DATA" not in os.environ or not directory.is_dir():
        pytest.skip("ADJUSTEDWALK_DATA does not name the directory of outside data")
    return directory.parent


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """The output directory of `adjustedwalk demo`. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("demo")
    subprocess.run(
        [sys.executable, "-m", "adjustedwalk.cli", "demo", "--out", directory], check=True, timeout=300
    )
    return directory
