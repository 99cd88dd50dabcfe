import pytest

from adjustedwalk.crawler import Study
from tests.crawler.scoring.bios import create_graph


@pytest.fixture
def study(tmp_path):
    with Study(tmp_path / "bios.db") as study:
        study.crawl(create_graph(), accounts=60)
        yield study
