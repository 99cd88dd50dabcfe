import networkx as nx
import pytest

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.storage import documents
from adjustedwalk.estimation.errors import NotEnoughDataError
from tests.labelling import label_from_truth


def get_next_action(study):
    command = study.status().next_command
    return command[1] if command[0] == "label" else command[0]


def test_status_suggests_draw_until_outgrown_labels_are_replaced(study, network):
    label_from_truth(study, network, 30, favour="editor")
    assert get_next_action(study) == "estimate"
    study.crawl(network, steps=2_000)
    assert study.status().next_command[-2:] == ("--favour", "editor")

    progress = documents.load_progress(study.store)
    progress.finished = False  # As during a running crawl.
    documents.save_record(study.store, documents.PROGRESS, progress)
    assert get_next_action(study) == "draw"
    study.crawl(network)

    label_from_truth(study, network, 5)
    assert (get_next_action(study), study.status().variables[0].outgrown) == ("draw", True)
    study.draw_labels(30)
    assert (get_next_action(study), study.status().variables[0].outgrown) == ("serve", True)
    label_from_truth(study, network, 30)
    assert (get_next_action(study), study.status().variables[0].outgrown) == ("estimate", False)
    assert study.estimate().get("share", "other").low is not None


def test_status_does_not_suggest_estimate_with_too_few_labels(study, network):
    label_from_truth(study, network, 10)
    with pytest.raises(NotEnoughDataError):
        study.estimate()
    assert get_next_action(study) == "draw"


def test_status_leads_through_four_sheets_to_the_estimate(study, network):
    study.crawl(network, steps=1_000)
    for _ in range(4):
        assert get_next_action(study) == "draw"
        label_from_truth(study, network, None, target="share")
    assert (get_next_action(study), study.status().variables[0].usable) == ("estimate", 400)


def test_planned_sheets_end_when_no_account_is_left(tmp_path):
    with Study(tmp_path / "study.db") as study:
        study.crawl(nx.complete_graph(100), steps=300)
        study.import_labels(study.draw_labels().sheet.assign(group=["a", "b"] * 50))
        assert get_next_action(study) == "estimate"


def test_census_is_not_outgrown(tmp_path):
    with Study(tmp_path / "study.db") as study:
        study.crawl(nx.karate_club_graph(), steps=2_000, seed=0)
        study.import_labels(study.draw_labels(34).sheet.assign(group=["a", "b"] * 17))
        study.crawl(nx.karate_club_graph(), steps=4_000)
        assert (get_next_action(study), study.status().variables[0].outgrown) == ("estimate", False)
