"""Crawls that meet SIGKILL, SIGINT, a full disk or a lost connection, and concurrent access to a study."""

import itertools
import random
import resource
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from adjustedwalk.crawler import StoreError, Study
from adjustedwalk.crawler.mock.server import serving
from adjustedwalk.crawler.sampling import runner as run
from adjustedwalk.crawler.storage.neo4j import store as neo4j
from adjustedwalk.estimation.graphs.synthetic import generate_network
from benchmarks.kills import (
    UNLIMITED_STEPS,
    WALK_OPTIONS,
    count_stored_steps,
    finish_and_compare,
    kill_crawler_repeatedly,
    wait_for_steps,
)
from tests.labelling import label_from_truth


@pytest.fixture(scope="module")
def network():
    return generate_network(3_000)


@pytest.fixture(scope="module")
def url(network):
    with serving(network, latency=0.02) as address:
        yield address


@pytest.fixture
def reference(tmp_path):
    with Study(tmp_path / "reference.db") as study:
        yield study


def build_crawl_command(location, url):
    walk = [f"--{name}={value}" for name, value in WALK_OPTIONS.items()]
    return [
        sys.executable,
        "-m",
        "adjustedwalk.cli",
        "crawl",
        location,
        f"--source={url}",
        f"--steps={UNLIMITED_STEPS}",
        *walk,
    ]


def test_killed_crawl_resumes_on_same_path(store_location, url, reference):
    with Study(store_location) as study:
        kill_crawler_repeatedly(study, url, 4, random.Random(0))
        assert finish_and_compare(study, url, reference)


def test_running_crawl_allows_labelling_and_stops_on_sigint(
    store_location, network, url, reference, tmp_path
):
    with (
        Study(store_location) as study,
        subprocess.Popen(
            build_crawl_command(store_location, url), stderr=subprocess.PIPE, text=True
        ) as crawl,
    ):
        try:
            wait_for_steps(study, 150)
            for operation in (study.crawl, lambda: study.forget("0001")):
                with pytest.raises(StoreError, match="Another process is crawling"):
                    operation()
            label_from_truth(study, network, 60)
            with study.copy(tmp_path / "snapshot.db") as snapshot:
                expected_labels = snapshot.store.read_labels("group")
            share = study.estimate().get("share", "other")
            true_share = (network.hidden["group"] == "other").mean()
            # The draw depends on timing. Over draws the SD is 0.06, and the standard error varies widely.
            assert share.value == pytest.approx(true_share, abs=0.3)
            assert share.low < share.high
            wait_for_steps(study, count_stored_steps(study))
            crawl.send_signal(signal.SIGINT)
            _, stderr = crawl.communicate(timeout=60)
        finally:
            crawl.kill()
        assert (crawl.returncode, "Traceback" in stderr) == (130, False), stderr
        assert len(expected_labels) == 60
        assert study.store.read_labels("group") == expected_labels
        assert finish_and_compare(study, url, reference)


def test_full_disk_stops_crawl_without_damage(new_location, url, reference):
    location = new_location("sqlite")
    with Study(location) as study:
        study.crawl(url, steps=9, **WALK_OPTIONS)
    with subprocess.Popen(build_crawl_command(location, url), stderr=subprocess.PIPE, text=True) as crawl:
        resource.prlimit(crawl.pid, resource.RLIMIT_FSIZE, (300_000, 300_000))
        _, stderr = crawl.communicate(timeout=120)
    assert (crawl.returncode, "Traceback" in stderr) == (1, False), stderr
    assert "is full. The last write was rolled back" in stderr.splitlines()[-1]
    with Study(location) as study:
        assert count_stored_steps(study) > 9
        assert finish_and_compare(study, url, reference)


@contextmanager
def run_tcp_proxy(address, *, should_disconnect):
    """Yield the port of a loopback proxy that disconnects on data for which `should_disconnect` is true."""

    def forward_data(source, target):
        with source, suppress(OSError):
            while (data := source.recv(65536)) and not should_disconnect(data):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept_connections():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(address)
                for direction in (pair, pair[::-1]):
                    threading.Thread(target=forward_data, args=direction, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_neo4j_outage_is_retried_until_timeout(new_location, url, reference, monkeypatch):
    location = new_location("neo4j")
    parts, messages, writes = urlsplit(location), [], itertools.count()

    def should_drop_write(data):
        """Fail the third write once, and every write after the fifth."""
        if b"CREATE (b:Batch" not in data:
            return False
        write = next(writes)
        if write == 4:
            monkeypatch.setattr(neo4j, "OUTAGE_SECONDS", 0)
        return write == 2 or write > 4

    listener = run.Listener()
    listener.message = messages.append
    with (
        run_tcp_proxy((parts.hostname, parts.port), should_disconnect=should_drop_write) as port,
        Study(f"bolt://127.0.0.1:{port}{parts.path}") as study,
        pytest.raises(StoreError, match="cannot be reached"),
    ):
        study.crawl(url, steps=3_000, listener=listener, **WALK_OPTIONS)
    assert [message[:10] for message in messages] == ["Lost Neo4j"]
    with Study(location) as study:
        assert study.store.read_closed_reasons() == {}
        assert finish_and_compare(study, url, reference)
