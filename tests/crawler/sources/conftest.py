import itertools
import os

import pytest

from adjustedwalk.crawler.io.networks import convert_graph

from .ground_truth import crawl_study, generate_follow_graph

GRAPH = generate_follow_graph(90, 5)


@pytest.fixture(autouse=True)
def clear_tokens(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GITHUB_TOKEN", "ADJUSTEDWALK_TOKEN")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def network():
    return convert_graph(GRAPH, hide=["group"])


@pytest.fixture
def crawl_mock(tmp_path):
    """Crawl a mock into a new study, from user000."""
    studies = (tmp_path / f"{number}.db" for number in itertools.count())

    def crawl(api, dialect, **options):
        with api.serve() as url:
            source, source_arguments = get_source_options(dialect, url)
            return crawl_study(next(studies), source, **source_arguments, **options)

    return crawl


def get_source_options(dialect, url):
    if dialect == "plain":
        return url, {"start": "user000"}
    return dialect, {"api_url": url, "start": "user000.test" if dialect == "bluesky" else "user000"}
