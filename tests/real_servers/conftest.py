import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def servers():
    """The directory that install.sh filled."""
    # Bluesky's servers listen on every interface, so there must be none but loopback.
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if "ADJUSTEDWALK_SERVERS" not in os.environ or routes:
        pytest.fail(
            "Run these through `make test-real`, which installs the servers and cuts off the network."
        )
    return Path(os.environ["ADJUSTEDWALK_SERVERS"]).absolute()


@contextmanager
def run_process(command, log, **options):
    with (
        log.open("a") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition, process, log, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            pytest.fail(f"The server did not start:\n{log.read_text()[-3000:]}")
        time.sleep(0.2)
