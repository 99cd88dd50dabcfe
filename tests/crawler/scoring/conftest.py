import pandas as pd
import pytest

from adjustedwalk.crawler import Study, generate_network


@pytest.fixture(scope="session")
def network():
    return generate_network(4_000, seed=1)


@pytest.fixture(scope="session")
def truth(network):
    return pd.Series(network.hidden["group"].to_numpy(), network.ids)


@pytest.fixture(scope="session")
def crawled_study(network, tmp_path_factory):
    with Study(tmp_path_factory.mktemp("scoring") / "study.db") as study:
        study.crawl(network, accounts=800)
        yield study


@pytest.fixture
def study(crawled_study, tmp_path):
    with crawled_study.copy(tmp_path / "study.db") as copy:
        yield copy


@pytest.fixture
def label_sample(truth):
    def draw_and_label(study, count=400):
        sheet = study.draw_labels(count, groups=["journalist", "other"]).sheet
        study.import_labels(sheet.assign(group=sheet["id"].map(truth)))
        return sheet["id"].tolist()

    return draw_and_label
