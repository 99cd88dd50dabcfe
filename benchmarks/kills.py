"""Kills a crawl at random moments, in each store, and compares the result with an uninterrupted crawl.

The crawler writes as often as it can here, so that most kills fall in or near a write. A Neo4j
server of this run's own is also killed and restarted under a live crawl, so this needs Java and Maven.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from adjustedwalk.cli.commands.demo_study import write_network
from adjustedwalk.crawler import Study
from adjustedwalk.crawler.mock.server import serving
from adjustedwalk.crawler.sampling import runner as run
from adjustedwalk.crawler.storage.neo4j import store as neo4j
from adjustedwalk.estimation.graphs.synthetic import generate_network
from benchmarks.tables import print_header, print_row
from tests.neo4j_server import URI, LaunchedServer, run_cypher

WALK_OPTIONS = {"chains": 3, "seed": 5}
UNLIMITED_STEPS = 10**9

process_context = multiprocessing.get_context("forkserver")
# Preloading shortens each crawler's start.
_PRELOADED = ("study", "sampling.runner", "sources.plain", "storage.neo4j.store", "mock.server")
process_context.set_forkserver_preload(["filelock", *(f"adjustedwalk.crawler.{name}" for name in _PRELOADED)])


def _run_crawl(location, url, environment, sender):
    os.environ.update(environment)
    run.WRITE_INTERVAL_SECONDS = 0.002
    # A busy machine can take over a minute to restart Neo4j.
    neo4j.OUTAGE_SECONDS = 600
    sender.send(True)
    Study(location).crawl(url, steps=UNLIMITED_STEPS, **WALK_OPTIONS)


@contextmanager
def run_crawl_process(location, url):
    """A crawl in another process, which gets SIGKILL when the block ends."""
    receiver, sender = process_context.Pipe(duplex=False)
    process = process_context.Process(target=_run_crawl, args=(location, url, dict(os.environ), sender))
    process.start()
    try:
        sender.close()
        with receiver:
            receiver.recv()
        yield process
        assert process.is_alive(), "the crawl ended before it was killed"
    finally:
        process.kill()
        process.join()


def count_stored_steps(study):
    return study.status().progress.steps if study.store.exists() else 0


def wait_for_steps(study, step_count, process=None):
    deadline = time.monotonic() + 120
    while count_stored_steps(study) <= step_count:
        assert time.monotonic() < deadline and (process is None or process.is_alive()), (
            "the crawl makes no progress"
        )
        time.sleep(0.01)


def kill_crawler_repeatedly(study, url, kills, generator):
    """One kill in five may fall while the crawl starts up, and the others while it walks."""
    for kill in range(kills):
        before = count_stored_steps(study)
        with run_crawl_process(study.store.location, url) as process:
            if kill % 5:
                wait_for_steps(study, before, process)
            time.sleep(generator.uniform(0, 0.2))
        assert count_stored_steps(study) >= before, "steps were lost"


def finish_and_compare(study, url, reference):
    """Resume the crawl, and return whether its tables equal those of the uninterrupted reference study."""
    steps = int(np.max(study.store.read_steps().number) + 20) * WALK_OPTIONS["chains"]
    for target in (study, reference):
        target.crawl(url, steps=steps, **WALK_OPTIONS)
    actual, expected = study.tables(), reference.tables()
    # Two crawls fetch the same account at different times.
    tables = {name: table.drop(columns="fetched", errors="ignore") for name, table in vars(expected).items()}
    if study.status().variables:
        # Replicate weights depend on the labels, which the reference lacks.
        del tables["analysis"]
    same = all(getattr(actual, name)[table.columns].equals(table) for name, table in tables.items())
    if "://" in (location := study.store.location):
        graph = run_cypher(location, "MATCH (:Account {study: $study})-[r]->() RETURN type(r), count(r)")
        same &= dict(graph) == {"TIE": len(actual.ties), "STEP": steps}
    return same and count_stored_steps(study) == steps


def restart_server_repeatedly(study, url, server, restarts):
    """Restart the server while one crawl keeps running."""
    with run_crawl_process(study.store.location, url) as process:
        wait_for_steps(study, 20, process)
        for _ in range(restarts):
            server.kill()
            server.start()
            study.close()
            wait_for_steps(study, count_stored_steps(study) + 20, process)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    generator = random.Random(options.seed)
    print_header("Store", "Killed", "Times", "Steps", "Same as uninterrupted")
    with (
        tempfile.TemporaryDirectory() as directory,
        serving(network := generate_network(50_000), latency=0.005) as url,
        LaunchedServer(directory) as server,
    ):
        os.environ.update(server.environment)
        write_network(network, Path(directory))
        cases = [
            ("SQLite", "the crawler", options.kills, Path(directory, "study.db"), url),
            (
                "SQLite",
                "a file's crawler",
                options.kills,
                Path(directory, "file.db"),
                Path(directory, "edges.csv"),
            ),
            ("Neo4j", "the crawler", options.kills, f"{os.environ[URI]}/crawler", url),
            ("Neo4j", "the server", 2, f"{os.environ[URI]}/server", url),
        ]
        for number, (store, killed_process, kill_count, location, source) in enumerate(cases):
            with Study(location) as study, Study(Path(directory, f"reference-{number}.db")) as reference:
                if killed_process == "the server":
                    restart_server_repeatedly(study, source, server, kill_count)
                else:
                    kill_crawler_repeatedly(study, source, kill_count, generator)
                same = "yes" if finish_and_compare(study, source, reference) else "NO"
                print_row(store, killed_process, kill_count, f"{count_stored_steps(study):,}", same)


if __name__ == "__main__":
    main()
