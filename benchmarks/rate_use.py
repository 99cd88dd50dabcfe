"""How much of a stated rate limit a crawl uses at 100 ms latency, and how often it exceeds it."""

import argparse
import tempfile
import time
from pathlib import Path

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.mock import MockApi, MockConfig
from adjustedwalk.crawler.sampling.runner import Listener
from adjustedwalk.estimation.graphs.synthetic import generate_network
from benchmarks.tables import print_header, print_row

LATENCY = 0.1
CASES = [
    # Dialect, request limit, window in seconds, and chains or None for the default.
    ("plain", 100, 1, None),
    ("bluesky", 50, 5, None),
    ("bluesky", 100, 1, 16),
    ("mastodon", 5, 5, None),
    ("github", 7, 5, None),
]
"""The platforms are held to their published rates, in shorter windows."""


class SilentListener(Listener):
    def message(self, text):
        pass


def measure_rate(network, dialect, limit, window, chains, seconds):
    api = MockApi(network, dialect, MockConfig(latency=LATENCY, limit=limit, window=window))
    with (
        api.serve() as url,
        tempfile.TemporaryDirectory() as directory,
        Study(Path(directory, "s.db")) as study,
    ):
        options = {"source": url} if dialect == "plain" else {"source": dialect, "api_url": url}
        # Timed from the start of one window to the first request of a later one, to exclude bursts.
        time.sleep(window - time.time() % window)
        allowed, started_at = seconds // window * limit, time.time()
        study.crawl(
            **options,
            start=api.get_start_handle(),
            requests=allowed + 1,
            chains=chains,
            listener=SilentListener(),
        )
        return allowed / (time.time() - started_at), api.counts["over the limit"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="for each case; a multiple of 5")
    seconds = parser.parse_args().seconds
    network = generate_network(20_000)
    print_header("Dialect", "Limit", "Chains", "Requests a second", "Of the limit", "Refused")
    for dialect, limit, window, chains in CASES:
        rate, refused = measure_rate(network, dialect, limit, window, chains, seconds)
        used = f"{rate * window / limit:.0%}"
        print_row(dialect, f"{limit} in {window} s", chains or "default", f"{rate:.2f}", used, refused)


if __name__ == "__main__":
    main()
