import pytest

from adjustedwalk.cli import study_report
from adjustedwalk.crawler import Study

from .studies import MARKUP, create_edge_case_study, create_typical_study


@pytest.fixture(scope="session")
def typical_study_path(tmp_path_factory):
    return create_typical_study(tmp_path_factory.mktemp("secret-directory") / "typical.db")


@pytest.fixture(scope="session")
def typical_report(typical_study_path):
    with Study(typical_study_path) as study:
        return study_report(study)


@pytest.fixture(scope="session")
def edge_case_report(tmp_path_factory):
    with Study(create_edge_case_study(tmp_path_factory.mktemp("awkward") / "study.db")) as study:
        return study_report(study, title=MARKUP)
