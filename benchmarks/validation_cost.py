"""How often response validation stops a sound crawl, and how many requests it adds.

Each run crawls a mock for `--steps` steps, with one resume halfway. The baseline takes the same path with
validation disabled.
"""

import argparse
import itertools
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import AsyncMock, PropertyMock, patch

from adjustedwalk.crawler import Listener, SourceError, Study
from adjustedwalk.crawler.mock import MockApi, MockConfig
from adjustedwalk.crawler.models import PLATFORMS
from adjustedwalk.crawler.sampling.fetcher import Fetcher
from adjustedwalk.crawler.sources.follows import FollowSource
from adjustedwalk.crawler.sources.validation import ListReader
from adjustedwalk.estimation import InputError
from benchmarks.follow_graph import generate_follow_graph
from benchmarks.tables import print_header, print_row

FAULTS = {
    "exact counts": (),
    "inflated counts": ("inflated-counts", "blocks"),
    "lasting faults": ("lasting",),
}


class PauseCounter(Listener):
    pause_count = 0

    def message(self, text):
        self.pause_count += text.startswith("Paused")


@contextmanager
def disable_validation():
    with (
        patch.object(Fetcher, "validates", PropertyMock(return_value=False), create=True),
        patch.object(ListReader, "_is_suspect", return_value=False),
        patch.object(ListReader, "_verify_controls", AsyncMock(return_value=True)),
        patch.object(FollowSource, "verify_pair_checks", AsyncMock(return_value=True)),
    ):
        yield


def count_requests(api, platform, start, seed, steps, *, validate):
    """Return the number of requests, or None if validation paused or stopped the crawl."""
    listener = PauseCounter()
    with (
        nullcontext() if validate else disable_validation(),
        api.serve() as url,
        tempfile.TemporaryDirectory() as directory,
        Study(Path(directory, "study.db")) as study,
    ):
        try:
            study.crawl(
                platform, api_url=url, start=start, seed=seed, chains=1, steps=steps // 2, listener=listener
            )
            progress = study.crawl(steps=steps, listener=listener).progress
        except SourceError:
            return None
    return None if listener.pause_count else progress.requests


def measure_platform(network, platform, faults, arguments):
    stopped_count = validated_total = baseline_total = 0
    for seed in range(arguments.runs):
        api = MockApi(network, platform, MockConfig(faults=faults, seed=seed))
        for account_id in network.ids[10 * seed :]:
            start = account_id + ".test" * (platform == "bluesky")
            try:
                request_count = count_requests(api, platform, start, seed, arguments.steps, validate=True)
                break
            except InputError:  # The start is closed or has no tie.
                continue
        if request_count is None:
            stopped_count += 1
        elif seed < arguments.baseline_runs:
            validated_total += request_count
            baseline_total += count_requests(api, platform, start, seed, arguments.steps, validate=False)
    return f"{stopped_count} of {arguments.runs}", f"{validated_total / baseline_total - 1:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--baseline-runs", type=int, default=5)
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    network = generate_follow_graph(10_000, activity=40)
    print_header("Source", "Mock", "Paused or stopped", "Added requests")
    for platform, (name, faults) in itertools.product(PLATFORMS, FAULTS.items()):
        print_row(platform, name, *measure_platform(network, platform, faults, arguments))


if __name__ == "__main__":
    main()
