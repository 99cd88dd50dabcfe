import pytest

from adjustedwalk.crawler import Study
from adjustedwalk.estimation.graphs.synthetic import generate_network
from tests.labelling import label_from_truth


@pytest.fixture(scope="package")
def network():
    return generate_network(500)


@pytest.fixture(scope="package")
def labelled_study(network, tmp_path_factory):
    """A study with a draw, labels and scores. Tests must not modify it."""
    with Study(tmp_path_factory.mktemp("transfer") / "study.db") as study:
        study.crawl(network, steps=400, chains=2)
        label_from_truth(study, network, 80)
        study.classify()
        yield study


@pytest.fixture
def study(tmp_path):
    with Study(tmp_path / "study.db") as new_study:
        yield new_study
