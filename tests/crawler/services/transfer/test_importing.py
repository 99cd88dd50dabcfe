import random

import networkx as nx
import pandas as pd
import pytest

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation import InputError
from adjustedwalk.estimation.designs.random_walk.sample import WalkSample
from tests.crawler.storage.format_1.source import RingSource


def test_export_round_trips_through_import(study, store_location, tmp_path):
    study.crawl(RingSource(), start="0", steps=600, chains=2, burn_in=7)
    study.export(tmp_path)
    with Study(store_location) as imported:
        imported.import_walk(tmp_path / "steps.csv", nodes=tmp_path / "accounts.csv")
        expected, actual = study.tables(), imported.tables()
        assert expected.steps.refusal.notna().any()
        columns = expected.steps.columns.drop(["node", "refused_id"])
        pd.testing.assert_frame_equal(actual.steps[columns], expected.steps[columns])
        visited = expected.accounts[expected.accounts.visits > 0].reset_index(drop=True)
        pd.testing.assert_frame_equal(
            actual.accounts.drop(columns="node"), visited.drop(columns="node"), check_dtype=False
        )
        assert WalkSample(Snapshot(imported.store).walk).burn_in == 7
        with pytest.raises(InputError, match="cannot be continued"):
            imported.crawl()


def test_imported_walk_recovers_population_values(study):
    graph, generator = nx.karate_club_graph(), random.Random(1)
    rows, current = [], 0
    for step in range(1, 10_001):
        rows.append((current, graph.degree[current], graph.nodes[current]["club"], f"t{step}", step))
        current = generator.choice(list(graph[current]))
    table = pd.DataFrame(rows, columns=["Node", "Degree", "club", "time", "Step"]).sample(
        frac=1, random_state=0
    )
    result = study.import_walk(table, labels="club")
    assert (result.labels, result.left_out) == (34, ("time",))
    estimates = study.estimate()
    assert estimates.get("share", "Officer").value == pytest.approx(17 / 34, abs=0.06)
    assert estimates.get("tie_share", "Officer", "Mr. Hi").value == pytest.approx(11 / 78, abs=0.03)
    assert estimates.get("mean_degree").value == pytest.approx(2 * 78 / 34, rel=0.05)
    study.forget("11")
    assert study.estimate().get("share", "Officer").value == pytest.approx(17 / 34, abs=0.08)


def test_degrees_are_derived_from_weights(study, tmp_path):
    (tmp_path / "steps.csv").write_text("id;weight\n007;0,5\nNA;0,3333333\nNA;0,3333333\n")
    study.import_walk(tmp_path / "steps.csv", stays=True)
    steps = study.tables().steps
    assert steps[["id", "list_length", "moved"]].to_numpy().tolist() == [
        ["007", 2, False],
        ["NA", 3, True],
        ["NA", 3, False],
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,degree", "no steps|no rows"),
        ("id,friends a,2 b,2", "no degree column.*`degree`"),
        ("id,degree a,2 b,0", "row 3: '0' in 'degree'"),
        ("id,degree a,2 b,", "row 3: '' in 'degree'"),
        ("id,degree a,2 b,2.5", "row 3: '2.5' in 'degree'"),
        ("id,weight a,0.5 b,7", "row 3: '7' in 'weight' is not 1 / degree"),
        ("id,degree a,2 b,2 a,3", "row 4: 'a' has a different degree in row 2"),
        ("id,degree a,2 b,2 b,2", "row 4.*stays=True.*Metropolis"),
        ("id,degree a,2 b,1 c,2", "row 3: 'b' has degree 1, but the walk ties it to 2"),
        ("step,id,degree 1,a,2 2,b,2 1,c,2", "row 4: step 1 occurs twice.*`chain`"),
        ("step,id,degree 1,a,2 3,b,2", "row 3: step 2 is missing"),
    ],
)
def test_invalid_step_table_is_rejected(table, message, study, tmp_path):
    (tmp_path / "steps.csv").write_text(table.replace(" ", "\n") + "\n")
    with pytest.raises(InputError, match=message):
        study.import_walk(tmp_path / "steps.csv")
    assert not study.store.exists()


@pytest.mark.parametrize("file_name", ["steps.csv", "nodes.csv"])
def test_explicit_groups_allow_similar_names(study, tmp_path, file_name):
    (tmp_path / file_name).write_text("id,degree,land\na,2,Austria\nb,2,\nc,2,Australia\nd,2,Austria\n")
    nodes = tmp_path / file_name if file_name == "nodes.csv" else None
    steps = pd.DataFrame({"id": list("abcd"), "degree": 2}) if nodes else tmp_path / file_name
    with pytest.raises(InputError, match=f"{file_name}, row 4: 'Australia' .*groups"):
        study.import_walk(steps, nodes=nodes, labels="land")
    with pytest.raises(InputError, match=f"{file_name}, row 4: 'Australia' is not a group"):
        study.import_walk(steps, nodes=nodes, labels="land", groups="Austria,Peru")
    result = study.import_walk(steps, nodes=nodes, labels="land", groups="Austria,Australia")
    assert (result.labels, [each.code for each in result.warnings]) == (3, ["never_drawn"])


def test_run_column_identifies_chains(tmp_path):
    steps = pd.DataFrame({"run": [1, 1, 2, 2], "id": list("abcd"), "degree": 3})
    with Study(tmp_path / "runs.db") as study:
        assert study.import_walk(steps).chains == 2


@pytest.mark.parametrize(
    ("column", "prefix", "is_shuffled", "is_in_nodes"),
    [
        ("recruiter.id", "", True, False),
        ("rid", "p", True, False),
        ("rid", "", False, False),
        ("Referred by", "p", False, True),
    ],
)
def test_recruitment_table_is_rejected(study, column, prefix, is_shuffled, is_in_nodes):
    rows = [
        (f"{prefix}{index}", f"{prefix}{index // 2 - 2}" if index > 3 else "seed", 4) for index in range(60)
    ]
    table = pd.DataFrame(rows, columns=["id", column, "degree"])
    table = table.sample(frac=1, random_state=0) if is_shuffled else table
    steps, nodes = (table[["id", "degree"]], table[["id", column]]) if is_in_nodes else (table, None)
    with pytest.raises(InputError, match="is a recruitment table"):
        study.import_walk(steps, nodes=nodes)


def test_coupon_table_is_rejected(study):
    table = pd.DataFrame({"id": list("abc"), "own.coupon": ["", "c1", "c2"], "coupon.1": ["c1", "c2", "c3"]})
    with pytest.raises(InputError, match="is a recruitment table"):
        study.import_walk(table)


def test_walk_without_revisits_is_not_taken_for_recruitment(study):
    generator = random.Random(0)
    rows = [(index, 5, index - 1, index + 1, 0, generator.randrange(100), index % 2) for index in range(200)]
    columns = ["id", "degree", "parent", "next", "start", "posts", "recruiter"]
    assert study.import_walk(pd.DataFrame(rows, columns=columns)).progress.steps == 200


@pytest.mark.parametrize("file_name", ["steps.csv", "nodes.csv"])
def test_invalid_profile_value_is_reported_with_file_and_row(study, tmp_path, file_name):
    rows = [f"{700 + index},5,{'several' if index == 30 else index}\n" for index in range(100)]
    (tmp_path / file_name).write_text("id,degree,posts\n" + "".join(rows))
    nodes = tmp_path / file_name if file_name == "nodes.csv" else None
    steps = pd.DataFrame({"id": range(799, 699, -1), "degree": 5}) if nodes else tmp_path / file_name
    with pytest.raises(InputError, match=f"{file_name}, row 32: 'several'"):
        study.import_walk(steps, nodes=nodes)


def test_value_given_at_one_visit_applies_to_account(study, tmp_path):
    (tmp_path / "steps.csv").write_text("id,degree,Club,age\na,2,x,\nb,2,y,31\na,2,,40\nb,2,,31\n")
    assert study.import_walk(tmp_path / "steps.csv", labels="club").left_out == ()
    accounts = study.tables().accounts
    assert accounts[["label_group", "age"]].to_numpy().tolist() == [["x", 40], ["y", 31]]
