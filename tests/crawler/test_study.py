"""The library from crawl to estimate, on a network whose truth is known."""

import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from adjustedwalk.crawler import Account, Listing, Source, StoreError, Study
from adjustedwalk.crawler.mock import serving
from adjustedwalk.estimation import InputError, NotEnoughDataError
from adjustedwalk.estimation.graphs.synthetic import generate_network
from adjustedwalk.estimation.simulation.ground_truth import true_values
from tests.labelling import label_from_truth

NETWORK = generate_network(3000, seed=4)
GROUP_BY_ID = NETWORK.hidden["group"].set_axis(NETWORK.ids)
TRUTH = true_values(NETWORK)


def assert_near(estimate, truth):
    assert estimate.low < estimate.value < estimate.high
    assert abs(estimate.value - truth) < 4 * estimate.se


@pytest.fixture(scope="module")
def labelled_study_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "labelled.db"
    with Study(path) as study:
        study.crawl(NETWORK, accounts=800)
        label_from_truth(study, NETWORK, 300)
    return path


@pytest.fixture
def study(labelled_study_path, tmp_path):
    with Study(shutil.copy(labelled_study_path, tmp_path)) as opened:
        yield opened


def test_estimate_recovers_true_values(study):
    result = study.estimate()
    for quantity in ("share", "ingroup_share", "homophily", "visibility"):
        assert_near(result.get(quantity, "journalist"), TRUTH.get(quantity, "journalist").value)
    assert result.get("share", "journalist").se < 0.04
    assert result.population == "accounts, connected to the start of the walk"
    assert result.to_frame().query("quantity == 'share'")["value"].sum() == pytest.approx(1)


def test_estimate_is_reproducible_across_sources_and_stores(tmp_path, store_location):
    results = []
    with serving(NETWORK) as url:
        for location, source in [(tmp_path / "direct.db", NETWORK), (store_location, url)]:
            with Study(location) as study:
                study.crawl(source, steps=900, chains=3, seed=2)
                label_from_truth(study, NETWORK, 150)
                results.append(study.estimate().to_frame())
    pd.testing.assert_frame_equal(*results, rtol=1e-5)


def test_where_estimates_subpopulation(study):
    is_active = (NETWORK.profiles["posts"] >= 200).to_numpy()
    result = study.estimate(where="Posts >= 200")
    assert_near(result.get("share", "journalist"), (GROUP_BY_ID[is_active] == "journalist").mean())
    assert result.population.endswith("where Posts >= 200")
    assert_near(study.describe(where="posts >= 200").get("size"), is_active.sum())


def test_unlabelled_study_supports_describe_but_not_estimate(tmp_path):
    with Study(tmp_path / "bare.db") as study:
        study.crawl(NETWORK, accounts=800)
        assert_near(study.describe().get("size"), 3000)
        assert_near(study.describe("posts").get("mean"), NETWORK.profiles["posts"].mean())
        assert study.status().next_command[:2] == ("label", "draw")
        with pytest.raises(NotEnoughDataError, match="draw_labels"):
            study.estimate()


def test_estimate_retrains_only_after_new_labels(study):
    study.estimate()
    trained = study.store.read_scores("group")
    study.store.write_scores("group", trained[:, ::-1])
    study.estimate()
    assert np.array_equal(study.store.read_scores("group"), trained[:, ::-1])
    label_from_truth(study, NETWORK, 20)
    study.estimate()
    assert np.corrcoef(study.store.read_scores("group")[:, 0], trained[:, 0])[0, 1] > 0.8


def test_estimate_keeps_scores_of_custom_model(study):
    assert study.classify(LogisticRegression()).to_frame().loc["other", "recall"] > 0.7
    custom_scores = study.store.read_scores("group")
    study.crawl(NETWORK, accounts=900)
    label_from_truth(study, NETWORK, 20)
    result = study.estimate()
    assert "scores_outdated" in [warning.code for warning in result.warnings]
    assert np.array_equal(study.store.read_scores("group"), custom_scores)
    assert_near(result.get("share", "journalist"), 0.2)


def test_matrix_method_needs_no_labels(study):
    flipped = np.random.default_rng(0).random(3000) < 0.15
    scores = pd.DataFrame(
        {"id": NETWORK.ids, "press": ((GROUP_BY_ID == "journalist") ^ flipped).to_numpy() * 1.0}
    )
    study.classify(scores=scores.assign(rest=1 - scores["press"]), variable="outside")
    confusion = pd.DataFrame({"true": ["press", "rest"], "press": [0.85, 0.15], "rest": [0.15, 0.85]})
    corrected = study.estimate(variable="outside", method="matrix", confusion=confusion)
    assert_near(corrected.get("share", "press"), 0.2)
    assert_near(study.estimate(variable="outside", method="uncorrected").get("share", "press"), 0.29)


def test_next_command_tracks_study_state(study):
    assert study.status().next_command == ("estimate", study.store.location)
    study.draw_labels(10, where="posts > 50")
    assert study.status().next_command[:2] == ("label", "serve")
    study.crawl(NETWORK, accounts=1200)
    assert study.status().next_command[:2] == ("label", "draw")
    assert study.status().next_command[-2:] == ("--where", "posts > 50")


def test_describe_omits_groups_with_too_few_labels(study):
    label_from_truth(study, NETWORK, 5, variable="topic")
    assert {estimate.group for estimate in study.describe("posts")} == {None}
    with pytest.raises(NotEnoughDataError):
        study.describe("posts", variable="topic")


def test_classify_skips_forgotten_account(study):
    [forgotten] = study.store.read_accounts([3])
    study.forget(forgotten.id)
    study.classify()
    assert np.flatnonzero(np.isnan(study.store.read_scores("group")[:, 0])).tolist() == [3]
    assert_near(study.estimate().get("share", "journalist"), 0.2)


def test_describe_reports_excluded_hubs(tmp_path):
    with Study(tmp_path / "wheel.db") as study:
        study.crawl(nx.wheel_graph(40), start=1, steps=3000, max_list=10)
        result = study.describe()
    [hub] = result.details["left_out"]
    assert (hub["reason"], hub["accounts"]) == ("too_large", 1)
    assert hub["weighted_share"] == pytest.approx(1 / 3, abs=0.03)
    assert "hubs_left_out" in [warning.code for warning in result.warnings]
    assert result.get("mean_degree").value == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "age > 3"}, "no column 'age'"),
        ({"where": "posts < 0"}, "No visited account"),
        ({"rank": "client"}, "not numeric"),
        ({"compare": "journalist"}, "two groups"),
        ({"compare": "journalst,other"}, "journalst"),
        ({"variable": "topic"}, "no label variable 'topic'"),
        ({"level": 95}, "level"),
    ],
)
def test_estimate_rejects_invalid_argument(study, options, cause):
    with pytest.raises(InputError, match=cause):
        study.estimate(**options)


def test_estimate_on_missing_study_creates_no_file(tmp_path):
    with pytest.raises(StoreError, match="no study"):
        Study(tmp_path / "typo.db").estimate()
    assert not list(tmp_path.iterdir())


def test_import_labels_rejects_row_number_index(tmp_path):
    with Study(tmp_path / "karate.db") as study:
        study.crawl(nx.karate_club_graph(), steps=200)
        sheet = study.draw_labels(10).sheet
        with pytest.raises(InputError, match="row numbers"):
            study.import_labels(sheet.assign(group=sheet["club"])["group"])
        assert study.import_labels(sheet.set_index("id")["club"]).added == 10


def test_methods_accept_single_field_and_codebook_frame(study):
    assert "posts" in study.tables(pseudonyms=True, keep="posts").accounts
    codebook = pd.DataFrame({"group": ["bot", "person"], "meaning": ["Automated", "Not"]})
    assert study.draw_labels(5, variable="kind", codebook=codebook).variable.groups == ("bot", "person")


@pytest.mark.parametrize("options", [{"count": 10.0}, {"count": "10"}, {"count": 10, "seed": -1}])
def test_draw_labels_rejects_invalid_integers(study, options):
    with pytest.raises(InputError, match="whole number"):
        study.draw_labels(**options)


class PartialProfileSource(Source):
    """Lists show the score of only every other account."""

    graph = nx.barabasi_albert_graph(2000, 4, seed=1)

    def __init__(self, missing_value=None):
        self.missing_value = missing_value

    async def fetch(self, account_id):
        entries = [
            Account(str(other), {"text": "bio", "score": other % 5 if other % 2 else self.missing_value})
            for other in self.graph[int(account_id)]
        ]
        return Listing(Account(account_id, {"score": int(account_id) % 5}), entries)


@pytest.mark.parametrize("missing_value", [None, float("nan"), np.float32("inf")])
def test_where_is_unbiased_when_lists_omit_column(tmp_path, missing_value):
    with Study(tmp_path / "study.db") as study:
        study.crawl(PartialProfileSource(missing_value), start="0", accounts=600)
        assert_near(study.describe(where="score >= 2").get("size"), 1200)


def test_crawl_rejects_nested_profile_value(tmp_path):
    with Study(tmp_path / "study.db") as study, pytest.raises(InputError, match="holds a list"):
        study.crawl(PartialProfileSource([1]), start="0", accounts=10)
