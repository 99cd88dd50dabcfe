import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from adjustedwalk.crawler import Network, Study, survey_table
from adjustedwalk.crawler.services.survey_study import estimate_study_survey
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation import AdjustedWalkError, InputError, estimate_survey
from benchmarks.survey_networks import generate_power_law, generate_responses
from tests.estimation.survey.cases import build_small_case, build_table, get_warning_codes


def build_tables(**variant):
    population, ties, y = build_small_case(**variant)
    people = build_table(population, y)
    people.insert(0, "id", [f"{number:03}" for number in range(len(people))])
    source, target = np.nonzero(ties)
    ends = {"source": people.id.to_numpy()[source], "target": people.id.to_numpy()[target]}
    return people, pd.DataFrame({**ends, "weight": ties[source, target]}), ties


@pytest.mark.parametrize("directed", [False, True])
def test_files_frames_and_graphs_match_matrix_input(tmp_path, directed):
    people, edges, ties = build_tables(weighted=True, directed=directed)
    expected = estimate_survey(people, "y ~ x + region", ties, directed=directed, model="ar").get("total")
    people[::-1].to_csv(tmp_path / "people.csv", sep=";", decimal=",", na_rep="NA", index=False)
    pd.concat([edges, edges[:5]]).to_csv(tmp_path / "edges.csv", index=False)
    graph = nx.from_pandas_edgelist(
        edges, edge_attr="weight", create_using=nx.DiGraph if directed else nx.Graph
    )
    nx.write_graphml(graph, tmp_path / "edges.graphml")
    for table, edge_input, options in [
        (tmp_path / "people.csv", tmp_path / "edges.csv", {"directed": directed}),
        (people.set_index("id").rename(columns=str.upper), edges, {"directed": directed}),
        (people, graph, {}),
        (people, tmp_path / "edges.graphml", {}),
    ]:
        result = survey_table(table, "y ~ x + region", edge_input, model="ar", **options)
        assert result.get("total").value == pytest.approx(expected.value)
        assert result.predictions.sampled.sort_index().tolist() == people.y.notna().tolist()


@pytest.mark.parametrize(
    ("file", "column", "value", "message"),
    [
        ("edges", "target", "999", "edges.csv, row 9: '999' is not in .*people.csv"),
        ("edges", "weight", -1, "edges.csv, row 9: a weight cannot be -1"),
        ("edges", "weight", 5, r"edges.csv, rows .*\b9\b.* two weights"),
        ("people", "y", "refused", "people.csv, row 9: 'refused' in 'y' is not a number"),
        ("people", "z", "0.3?", r"people.csv, row 9: '0.3\?' in 'z' is not a number"),
        ("people", "z", "NA", "people.csv, row 9: 'z' is empty"),
    ],
)
def test_invalid_cell_error_names_file_and_row(tmp_path, file, column, value, message):
    people, edges, _ = build_tables()
    for name, table in {"people": people.astype(object), "edges": edges.astype(object)}.items():
        if name == file:
            table.loc[7, column] = value
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(InputError, match=message):
        survey_table(tmp_path / "people.csv", "y ~ z", tmp_path / "edges.csv")


@pytest.fixture(scope="module")
def network():
    """A response that rises with degree, so that the visited accounts' plain mean is far too high."""
    rng = np.random.default_rng(0)
    ties, x = generate_power_law(3000, 14, rng, follows_degree=True)
    y = generate_responses(ties, x, rng)["cn"] + 8 * np.log(np.maximum(ties.sum(axis=1), 1))
    profiles = pd.DataFrame({"x": x, "score": y, "side": np.where(x > 5, "high", "low")})
    return Network.from_ties(np.argwhere(ties.toarray()), profiles=profiles, hidden=profiles[[]])


@pytest.fixture(scope="module")
def study(network, tmp_path_factory):
    with Study(tmp_path_factory.mktemp("survey") / "study.db") as study:
        study.crawl(network, accounts=700, seed=1)
        yield study


def is_near(estimate, truth):
    return abs(estimate.value - truth) < 4.5 * estimate.se


def test_study_survey_estimates_mean_in_either_store(network, store_location):
    with Study(store_location) as study:
        study.crawl(network, accounts=300, seed=2)
        result = estimate_study_survey(study.store, "score ~ x")
    truth = network.profiles.score.mean()
    assert [estimate.quantity for estimate in result] == ["mean"]
    assert is_near(result.get("mean"), truth)
    assert abs(result.predictions.prediction.mean() - truth) > 3 * result.get("mean").se


def test_auxiliary_totals_reduce_variance_and_size_gives_totals(network, study):
    people = network.profiles
    plain = estimate_study_survey(study.store, "score ~ x")
    result = estimate_study_survey(
        study.store, "score ~ x", size=3000, totals={"x": people.x.sum()}, domain="side"
    )
    assert result.get("mean").se < 0.8 * plain.get("mean").se
    assert is_near(result.get("total"), people.score.sum())
    assert is_near(result.get("mean", "high"), people.score[people.x > 5].mean())
    parts = result.get("total", "high").value + result.get("total", "low").value
    assert parts == pytest.approx(result.get("total").value, rel=1e-3)
    part = estimate_study_survey(study.store, "score ~ x", where="x > 5").get("mean")
    assert part.value == pytest.approx(
        estimate_study_survey(study.store, "score ~ x", domain="side").get("mean", "high").value
    )


def test_census_has_no_sampling_error(network, tmp_path):
    with Study(tmp_path / "census.db") as census:
        census.crawl(network, design="uniform", accounts=3000)
        mean = census.survey("score ~ 1").get("mean")
    assert (mean.low, mean.high) == pytest.approx([network.profiles.score.mean()] * 2)


def test_partial_responses_use_contextual_model(network, study):
    answers = pd.DataFrame({"id": network.ids, "y": network.profiles.score})[::3]
    result = estimate_study_survey(study.store, "y ~ x", answers)
    assert (result.model, "responses_unused" in get_warning_codes(result)) == ("cn", True)
    assert is_near(result.get("mean"), network.profiles.score.mean())
    assert [(p.model, p.name) for p in result.parameters] == [
        ("standard", "Intercept"),
        ("standard", "x"),
        ("cn", "around(x)"),
    ]
    assert is_near(result.parameter("x"), np.polyfit(network.profiles.x, network.profiles.score, 1)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "ar"}, "too little of the network"),
        ({"totals": {"x": 1e4}}, "requires `size`"),
        ({"size": 3000, "means": {"x": 5}, "totals": {"x": 1e4}}, "Give one"),
        ({"size": 10}, "the sample has 700 accounts"),
        ({"size": 10**400}, "between 1 and"),
        ({"means": {"x": 10**400}}, "finite"),
        ({"means": {"age": 3}}, "terms are 'x'"),
        ({"means": {"x": 15_000}}, "outside the sampled values"),
        ({"responses": pd.DataFrame({"id": ["nobody"], "score": [1]})}, "No id"),
    ],
)
def test_invalid_study_options_are_rejected(study, options, message):
    with pytest.raises(AdjustedWalkError, match=message):
        estimate_study_survey(study.store, "score ~ x", **options)


def test_survey_command_writes_json_predictions_and_report(cli, tmp_path, study):
    people, edges, ties = build_tables()
    people.to_csv(tmp_path / "people.csv", index=False)
    edges.to_csv(tmp_path / "edges.csv", index=False)
    command = "survey", "people.csv", "--edges", "edges.csv", "--formula", "y ~ x", "--model", "cn"
    printed = json.loads(cli(*command, "--json", "--predictions", "out.csv", "--report", "r.html").stdout)
    total = estimate_survey(people, "y ~ x", ties, model="cn").get("total").value
    assert (printed["estimates"][0]["value"], printed["responses"]) == pytest.approx((total, 30))
    reported = re.search(r"The total of .{1,30} is about ([\d,.]+)\.", (tmp_path / "r.html").read_text())
    assert float(reported[1].replace(",", "")) == pytest.approx(total, abs=printed["estimates"][0]["se"] / 5)
    assert pd.read_csv(tmp_path / "out.csv").prediction.sum() == pytest.approx(total)
    assert "one of the inputs" in cli(*command, "--predictions", "people.csv", status=1).stderr
    assert "one of the inputs" in cli(*command, "--predictions", "people.csv", "--overwrite", status=1).stderr
    printed = cli("survey", study.store.location, "--formula", "score ~ x").stdout
    assert "Design-weighted coefficients" in printed
    assert "degree" not in printed


@pytest.mark.parametrize(("option", "name"), [("--predictions", "out.csv"), ("--report", "out.html")])
def test_survey_command_replaces_only_its_own_output(cli, tmp_path, option, name):
    build_tables()[0].to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / name).write_text("key,group\n1,a\n")
    command = "survey", "people.csv", "--formula", "y ~ x", option, name
    assert "--overwrite" in cli(*command, status=1).stderr
    assert (tmp_path / name).read_text() == "key,group\n1,a\n"
    cli(*command, "--overwrite")
    assert "key,group" not in (tmp_path / name).read_text()
    cli(*command)


def test_study_coefficients_equal_weighted_least_squares_of_formula(network, study):
    result = study.survey("score ~ x")
    snapshot = Snapshot(study.store)
    nodes = snapshot.design.sampled_nodes
    reference, *replicates = (
        smf.wls("score ~ x", snapshot.read_profiles().loc[nodes], weights=weights).fit()
        for weights in snapshot.design.compute_replicate_weights(nodes).weights
    )
    assert {p.name: p.value for p in result.parameters} == pytest.approx(reference.params.to_dict())
    jackknife_variance = 0.9 * sum((each.params.x - reference.params.x) ** 2 for each in replicates)
    assert result.parameter("x").se == pytest.approx(jackknife_variance**0.5, rel=0.05)


def test_exhaustive_crawl_standard_error_includes_nonresponse(tmp_path):
    rng = np.random.default_rng(0)
    graph, y = nx.random_regular_graph(6, 300, seed=0), rng.normal(size=300)
    answers = pd.DataFrame({"id": range(300), "y": y}).sample(100, random_state=0)
    with Study(tmp_path / "study.db") as study:
        study.crawl(graph, steps=20_000, seed=0)
        mean = study.survey("y ~ 1", answers).get("mean")
    assert mean.se == pytest.approx(answers.y.std() * (1 / 100 - 1 / 300) ** 0.5, rel=0.08)


@pytest.mark.parametrize("reciprocity", [0, 0.5])
def test_nominations_are_rejected_unless_directed(reciprocity):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(1000), "x": rng.normal(size=1000), "y": rng.normal(size=1000)})
    people["y"] = people.y.where(people.id < 200)
    pairs = rng.integers(1000, size=(5000, 2))
    pairs = np.vstack([pairs, pairs[: int(5000 * reciprocity), ::-1]])
    edges = pd.DataFrame(pairs[pairs[:, 0] < 200], columns=["ego", "alter"])
    with pytest.raises(InputError, match="listed by only one") as raised:
        survey_table(people, "y ~ x", edges)
    assert raised.value.code == "nominations_as_undirected"
    assert (
        survey_table(people, "y ~ x", edges, directed=True).estimates
        == survey_table(people, "y ~ x").estimates
    )


@pytest.mark.parametrize("is_deduplicated", [False, True])
def test_respondents_undirected_rows_are_accepted(is_deduplicated):
    people, edges, _ = build_tables(size=400, count=100)
    respondents = people.id[people.y.notna()]
    is_duplicate = is_deduplicated & edges.target.isin(respondents) & (edges.source > edges.target)
    rows = edges[edges.source.isin(respondents) & ~is_duplicate]
    assert (
        survey_table(people, "y ~ x", rows).estimates
        == survey_table(people, "y ~ x", edges, network="ss+sr").estimates
    )


@pytest.mark.parametrize("options", [{"formula": "y ~ region"}, {"formula": "y ~ x", "domain": "region"}])
def test_category_spellings_are_merged(options):
    people = build_tables()[0]
    variants = people.assign(region=people.region.mask(people.index % 4 == 0, people.region.str.upper()))
    assert survey_table(variants, **options).estimates == survey_table(people, **options).estimates


def test_study_survey_accepts_boolean_responses(network, study):
    answers = pd.DataFrame({"id": network.ids, "y": network.profiles.score > 90})[::2]
    truths, numbers = (
        estimate_study_survey(study.store, "y ~ x", table) for table in (answers, answers.astype({"y": int}))
    )
    assert truths.estimates == numbers.estimates


def test_size_with_where_raises_warning(study):
    result = estimate_study_survey(study.store, "score ~ x", where="x > 5", size=3000)
    assert "known_figures_within_where" in get_warning_codes(result)


def test_study_survey_is_invariant_to_covariate_units(network, study):
    people = network.profiles.assign(id=network.ids, y=network.profiles.score.where(np.arange(3000) % 2 == 0))
    people["high"], people["ms"] = 1.0 * (people.x > 5), 1.5e12 + 3e10 * people.x
    original, rescaled = (
        estimate_study_survey(
            study.store, f"y ~ {x} + high", people, means={x: people[x].mean(), "high": people.high.mean()}
        ).get("mean")
        for x in ("x", "ms")
    )
    assert (rescaled.value, rescaled.se) == pytest.approx((original.value, original.se))


def test_rare_binary_response_has_asymmetric_interval(network, study):
    number = np.arange(3000)
    answers = pd.DataFrame({"id": network.ids, "y": 1 * (number % 100 == 1), "d": np.minimum(number % 10, 1)})
    result = estimate_study_survey(study.store, "y ~ x", answers, domain="d")
    mean = result.get("mean")
    assert 0 < mean.value - mean.low < (mean.high - mean.value) / 1.5
    assert mean.low > 0
    assert result.get("mean", "0").high > 3 / 70


def test_survey_command_rounds_to_standard_error(cli, tmp_path):
    people = build_tables()[0]
    people.assign(big=people.y * 1e9, small=people.x * 1e-9).to_csv(tmp_path / "people.csv", index=False)
    assert ",000,000 to " in cli("survey", "people.csv", "--formula", "big ~ x").stdout
    assert (
        f"{people.x.sum() * 1e-9:.10g}"
        in cli("survey", "people.csv", "--formula", "small ~ z", "--census").stdout
    )
