"""The analysis commands on a uniform sample of the Bluesky mock."""

import re
from dataclasses import replace

import numpy as np
import pytest

from adjustedwalk.cli import study_report, survey_report
from adjustedwalk.crawler import Study, generate_network, simulate_walk
from adjustedwalk.crawler.mock import serving
from adjustedwalk.crawler.services.transfer.tables import build_study_tables
from benchmarks.generated_platform import generate_platform


@pytest.fixture(scope="module")
def network():
    network = generate_platform(4000).network
    profiles = network.profiles.assign(text=np.where(network.profiles["common"], "reporter", "hello"))
    return replace(network, profiles=profiles[["text"]].astype("str").assign(posts=np.arange(4000) % 7))


@pytest.fixture(scope="module")
def study(network, tmp_path_factory):
    with Study(tmp_path_factory.mktemp("uniform") / "study.db") as study:
        with serving(network, "bluesky") as url:
            study.crawl("bluesky", api_url=url, frame_url=url, requests=500, rate=10_000)
        sheet = study.draw_labels(300, groups=["journalist", "other"]).sheet
        is_member = network.hidden["common"].to_numpy()[sheet["id"].str[-4:].astype(int)]
        study.import_labels(sheet.assign(group=np.where(is_member, "journalist", "other")))
        yield study


def test_estimates_describe_the_whole_platform(study, network):
    result, is_member = study.estimate(level=0.999), network.hidden["common"].to_numpy()
    expected = {
        ("size", None): len(is_member),
        ("share", "journalist"): is_member.mean(),
        ("follows_received", "journalist"): is_member[network.follows.indices].mean(),
    }
    for key, value in expected.items():
        assert result.get(*key).low < value < result.get(*key).high
    assert [exclusion["reason"] for exclusion in result.details["left_out"]] == ["gone"]


def test_exported_weights_reproduce_the_estimates(study):
    tables = build_study_tables(study.store)
    mean = study.describe("posts").get("mean").value
    assert (tables.accounts["weight"] * tables.accounts["posts"]).sum() == pytest.approx(mean)
    assert tables.ties["weight"].sum() == pytest.approx(1)
    assert (tables.ties["weight"] > 0).all()


def test_reports_do_not_mention_a_walk(study, tmp_path):
    reports = {
        "Share of all follows": study_report(study),
        "uniform": survey_report(study.survey("posts ~ 1")),
    }
    for index, (expected, report) in enumerate(reports.items()):
        report.save(path := tmp_path / f"{index}.html")
        text = re.sub(r"<(style|svg).*?</\1>", "", path.read_text(), flags=re.DOTALL)
        assert expected in text
        assert not re.findall(r"(?i)(?<!adjusted)walk|visit|burn-in|chain", text)


def test_report_methods_name_the_control_variate_unless_plain(study):
    assert "control variate" in study_report(study).methods
    assert "control variate" not in study_report(study, plain=True).methods


def test_simulation_compares_each_design_with_its_own_population():
    network = generate_network(size=600)
    is_kept = np.arange(600) >= 100
    follows = network.follows.multiply(np.outer(is_kept, is_kept)).tocsr()
    follows.eliminate_zeros()
    settings = {"accounts": 200, "labels": 80, "error": 0.1, "method": "design", "runs": 4, "jobs": 1}
    result = simulate_walk(replace(network, follows=follows), sampler=["walk", "uniform"], **settings)
    truth = result.select(quantity="mean_degree").summary.set_index("sampler")["truth"]
    assert truth["uniform"] == pytest.approx(follows.nnz / 600)
    assert truth["walk"] > 1.15 * truth["uniform"]
