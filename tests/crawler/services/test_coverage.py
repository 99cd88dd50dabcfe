"""A walk's coverage of a population of known size, and calibration to known means."""

import networkx as nx
import numpy as np
import pytest

from adjustedwalk.cli import study_report
from adjustedwalk.cli.formatting import format_estimate
from adjustedwalk.crawler import Study, read_network, serving
from adjustedwalk.estimation import InputError


def build_graph(core_size, periphery_size, bridge_count):
    """A dense core and a sparse periphery. Group a is commoner in the periphery and among the old."""
    generator = np.random.default_rng(0)
    graph = nx.disjoint_union(
        nx.barabasi_albert_graph(core_size, 12, seed=1), nx.barabasi_albert_graph(periphery_size, 2, seed=2)
    )
    graph.add_edges_from((core_size - 1 - index, len(graph) - 1 - index) for index in range(bridge_count))
    for node, data in graph.nodes(data=True):
        is_member = generator.random() < (0.2 if node < core_size else 0.6)
        data["group"], data["age"] = "ba"[int(is_member)], generator.normal(30 + 20 * is_member, 4)
        data["client"] = "web" if data["age"] > 40 else "phone"
    return graph


def crawl_and_label(study, graph, **options):
    study.crawl(graph, hide="group", start=0, **options)
    sheet = study.draw_labels(150, groups="a,b").sheet
    study.import_labels({name: graph.nodes[int(name)]["group"] for name in sheet["id"]})


def list_codes(result):
    return [warning.code for warning in result.warnings]


def test_walk_confined_to_core_has_no_intervals(store_location):
    with Study(store_location) as study:
        crawl_and_label(study, build_graph(900, 2100, bridge_count=1), accounts=400)
        table, survey = study.estimate(by="client"), study.survey("age ~ client")
        results = study.estimate(), study.describe("age"), study.regress("age ~ group"), table, survey
        assert study.tables().analysis.filter(like="replicate_").empty
    assert table.details["independence"] is None
    assert (survey.comparison, survey.parameter("Intercept").se) == ((), None)
    for result in results:
        assert "population_not_covered" in list_codes(result)
        assert result.details["coverage"]["value"] == pytest.approx(0.3, abs=0.05)
        assert {estimate.low for estimate in result} == {None}


def test_other_component_is_reported_and_keeps_intervals(tmp_path):
    with Study(tmp_path / "study.db") as study:
        crawl_and_label(study, build_graph(900, 2100, bridge_count=0), accounts=400)
        result, claimed = study.estimate(), study.estimate(size=3000)
    assert "partial_coverage" in list_codes(result)
    assert result.get("share", "a").low < 0.2 < result.get("share", "a").high
    assert "population_not_covered" in list_codes(claimed)
    assert claimed.get("size").value == pytest.approx(900, rel=0.15)


@pytest.mark.parametrize(
    "options",
    [
        {"source": "mastodon", "start": "0"},
        {"source": "bluesky", "start": "0.test", "design": "walk", "frame_url": True},
    ],
    ids=["user_count", "frame"],
)
def test_platform_size_gives_coverage(tmp_path, options):
    graph = nx.complete_graph(30)
    graph.add_nodes_from(range(30, 120))
    with serving(read_network(graph), options["source"]) as url, Study(tmp_path / "study.db") as study:
        study.crawl(api_url=url, steps=400, **options | ({"frame_url": url} if "design" in options else {}))
        result = study.describe()
    assert result.details["coverage"]["value"] == pytest.approx(0.25, abs=0.08)
    assert "partial_coverage" in list_codes(result)


@pytest.fixture(scope="module")
def mixed_study(tmp_path_factory):
    graph = build_graph(20, 4000, bridge_count=20)
    with Study(tmp_path_factory.mktemp("mixed") / "study.db") as study:
        crawl_and_label(study, graph, accounts=500)
        yield study, graph


def test_known_size_scales_group_sizes(mixed_study):
    study, graph = mixed_study
    result = study.estimate(size=len(graph))
    assert (result.get("size").value, result.get("size").se) == (len(graph), 0)
    assert result.get("size", "a").value == pytest.approx(len(graph) * result.get("share", "a").value)
    assert "known_size_disagrees" in list_codes(study.estimate(size=600))


@pytest.mark.parametrize("term", ["age", "client[Web]"])
def test_known_mean_narrows_share_around_truth(mixed_study, term):
    study, graph = mixed_study
    nodes = graph.nodes.values()
    mean = np.mean([data["age"] if term == "age" else data["client"] == "web" for data in nodes])
    true_share = np.mean([data["group"] == "a" for data in nodes])
    calibrated = study.estimate(means={term: mean}).get("share", "a")
    assert calibrated.low < true_share < calibrated.high
    assert calibrated.se < 0.8 * study.estimate().get("share", "a").se


def test_known_mean_applies_after_erasure(mixed_study, tmp_path):
    study = mixed_study[0]
    expected = study.estimate(means={"age": 42}).get("share", "a")
    study.copy(tmp_path / "erased.db")
    with Study(tmp_path / "erased.db") as erased:
        erased.forget(erased.tables().steps["id"].iloc[-1])
        share = erased.estimate(means={"age": 42}).get("share", "a")
    assert share.value == pytest.approx(expected.value, abs=expected.se)


def test_report_uses_known_size_and_means(mixed_study):
    study, graph = mixed_study
    options = {"size": len(graph), "totals": {"age": 42 * len(graph)}}
    report = study_report(study, **options)
    assert format_estimate(study.estimate(**options).get("share", "b")) in report.summary
    assert "size is taken to be 4,020" in report.summary
    assert "known population means of “age”" in report.methods
    assert "population_not_covered" in list_codes(study_report(study, size=10 * len(graph)))


def test_contradicted_mean_withholds_intervals(mixed_study):
    result = mixed_study[0].estimate(means={"age": 25})
    assert "known_mean_disagrees" in list_codes(result)
    assert result.get("share", "a").low is None


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"size": 10}, "out_of_range"),
        ({"means": {"age": 500}}, "out_of_range"),
        ({"means": {"age": float("nan")}}, "out_of_range"),
        ({"means": {"client": 0.5}}, "non_numeric_term"),
        ({"means": {"height": 1}}, "unknown_column"),
        ({"totals": {"age": 1e5}}, "missing_size"),
        ({"means": {"age": 42}, "method": "uncorrected"}, "inapplicable_option"),
    ],
)
def test_invalid_known_figures_are_rejected(mixed_study, options, code):
    with pytest.raises(InputError) as raised:
        mixed_study[0].estimate(**options)
    assert raised.value.code == code
