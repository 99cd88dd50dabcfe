"""A crawl of the mock over HTTP into SQLite, against the same walk in Scrapy with a JSON-lines feed.

The mock has a process of its own. Both crawlers must take the same steps. Times are medians, and leave
out imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation.graphs.synthetic import generate_network
from benchmarks.tables import print_header, print_row


@contextmanager
def serve_network(network, directory):
    sources, targets = network.follows.nonzero()
    ends = {"source": network.ids[sources], "target": network.ids[targets]}
    pd.DataFrame(ends).to_csv(directory / "edges.csv", index=False)
    network.profiles.assign(id=network.ids).to_csv(directory / "nodes.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "adjustedwalk.cli",
        "serve",
        "edges.csv",
        "--nodes=nodes.csv",
        "--port=0",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=directory, **pipes) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def time_adjustedwalk(url, start, steps, chains, directory):
    with tempfile.TemporaryDirectory(dir=directory) as scratch, Study(Path(scratch, "study.db")) as study:
        started_at = np.array([time.perf_counter(), time.process_time()])
        requests = study.crawl(url, start=start, steps=steps, chains=chains).progress.requests
        seconds = [time.perf_counter(), time.process_time()] - started_at
        snapshot = Snapshot(study.store)
        return seconds, [snapshot.ids[account] for account in snapshot.walk.account], requests


def time_scrapy(url, start, steps, chains, directory):
    feed = directory / "feed.jsonl"
    command = [sys.executable, "-m", "benchmarks.scrapy_walk", url, start, str(steps), str(chains), feed]
    seconds = np.array(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split(), float)
    items = map(json.loads, feed.read_text().splitlines())
    records = sorted((item["chain"], item["step"], item["id"]) for item in items if "step" in item)
    return seconds, [account for _, _, account in records]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one chain only")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    cases = [(3_000, 1)] + [(3_000, 8), (30_000, 8)] * (not options.quick)
    network = generate_network(100_000)
    start = network.ids[0]
    print_header("Steps", "Chains", "Requests", "adjustedwalk", "Scrapy", "Ratio", "Ratio of CPU")
    with tempfile.TemporaryDirectory() as name, serve_network(network, directory := Path(name)) as url:
        for steps, chains in cases:
            # The mock builds each profile on first use, which should count against neither side.
            time_adjustedwalk(url, start, steps, chains, directory)
            runs = []
            for _ in range(options.runs):
                seconds, path, requests = time_adjustedwalk(url, start, steps, chains, directory)
                rival_seconds, rival_path = time_scrapy(url, start, steps, chains, directory)
                assert path == rival_path
                runs.append((seconds, rival_seconds))
            seconds, rival_seconds = np.median(runs, axis=0)
            times = (f"{each[0]:.2f} s" for each in (seconds, rival_seconds))
            ratios = (f"{rival_seconds[clock] / seconds[clock]:.1f}" for clock in (0, 1))
            print_row(f"{steps:,}", chains, f"{requests:,}", *times, *ratios)


if __name__ == "__main__":
    main()
