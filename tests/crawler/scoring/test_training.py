import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.errors import StoreError
from adjustedwalk.crawler.labelling.definition import define_variable
from adjustedwalk.crawler.scoring import classification, profiles, training
from adjustedwalk.crawler.services.analysis import Analysis
from adjustedwalk.estimation.classification import scoring


@pytest.fixture
def connections(study, label_sample, store_location):
    """Two independent connections to one labelled study."""
    label_sample(study, 100)
    with study.copy(store_location) as first, Study(store_location) as second:
        yield first, second


@pytest.fixture
def constant_scores(truth):
    return pd.DataFrame({"id": truth.index, "journalist": 0.25, "other": 0.75})


def interleave(monkeypatch, module, name, action):
    """Run `action` once, after the next call of `module.name` and before its result is stored."""
    original = getattr(module, name)

    def call_then_act(*args, **kwargs):
        monkeypatch.setattr(module, name, original)
        result = original(*args, **kwargs)
        action()
        return result

    monkeypatch.setattr(module, name, call_then_act)


def test_estimate_keeps_scores_imported_during_training(connections, constant_scores, monkeypatch):
    first, second = connections
    interleave(monkeypatch, training, "score_accounts", lambda: second.classify(scores=constant_scores))
    first.estimate()
    assert (first.store.read_scores("group") == [0.25, 0.75]).all()


def test_classify_keeps_scores_imported_during_training(connections, constant_scores, monkeypatch):
    first, second = connections
    first.classify(scores=constant_scores.assign(journalist=0.5, other=0.5))
    interleave(monkeypatch, training, "score_accounts", lambda: second.classify(scores=constant_scores))
    with pytest.raises(StoreError) as error:
        first.classify()
    assert error.value.code == "concurrent_update"
    assert (first.store.read_scores("group") == [0.25, 0.75]).all()


def test_estimate_stores_no_score_of_account_erased_during_training(connections, monkeypatch):
    first, second = connections
    interleave(monkeypatch, training, "score_accounts", lambda: second.forget(second.store.read_ids()[5]))
    first.estimate()
    assert np.flatnonzero(np.isnan(first.store.read_scores("group")[:, 0])).tolist() == [5]


def test_import_rejects_groups_reordered_meanwhile(connections, constant_scores, monkeypatch):
    first, second = connections
    interleave(
        monkeypatch,
        classification,
        "read_scores",
        lambda: define_variable(second.store, "role", groups=["other", "journalist"]),
    )
    with pytest.raises(StoreError, match="changed the groups"):
        first.classify(scores=constant_scores, variable="role")
    assert first.store.read_scores("role") is None


def test_estimate_retrains_after_labels_added_during_training(study, label_sample, monkeypatch):
    label_sample(study, 100)
    interleave(monkeypatch, training, "score_accounts", lambda: label_sample(study, 50))
    study.estimate()
    stale = study.store.read_scores("group")
    study.estimate()
    assert not np.allclose(study.store.read_scores("group"), stale)


def test_estimate_warns_that_model_scores_are_outdated(study, label_sample):
    label_sample(study, 100)
    study.classify(LogisticRegression())
    assert "scores_outdated" not in {warning.code for warning in study.estimate().warnings}
    label_sample(study, 20)
    assert "scores_outdated" in {warning.code for warning in study.estimate().warnings}


@pytest.mark.parametrize("probe_count", [1, 1000])
def test_chunked_training_matches_whole_profile_table(tmp_path, monkeypatch, probe_count):
    # With one probed profile, a later chunk contradicts the column types.
    monkeypatch.setattr(profiles, "_PROBE_COUNT", probe_count)
    graph = nx.cycle_graph(90)
    for node, profile in graph.nodes.items():
        profile |= {"count": node, "mixed": node if node < 60 else "many"}
        profile |= {"flag": node % 2 == 0, "rare": 0.5} if node >= 80 else {}
    with Study(tmp_path / "study.db") as study:
        study.crawl(graph, steps=300)
        sheet = study.draw_labels(30, groups=["a", "b"]).sheet
        study.import_labels(sheet.assign(group=np.where(sheet["id"].astype(int) < 40, "a", "b")))
        analysis = Analysis(study.store)
        snapshot = analysis.snapshot
        expected = scoring.score_accounts(snapshot.read_profiles(), analysis.labels, snapshot.design)
        monkeypatch.setattr(scoring, "CHUNK_SIZE", 7)
        np.testing.assert_allclose(analysis.scores.probabilities, expected)
