import csv
import stat

import networkx as nx
import pandas as pd
import pytest

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.placeholder import make_placeholder
from adjustedwalk.crawler.services.transfer import export
from adjustedwalk.estimation import InputError


def read_tables(directory):
    text = dict.fromkeys(["id", "source", "target"], str)
    return [pd.read_csv(directory / f"{name}.csv", dtype=text) for name in ("accounts", "ties", "steps")]


def test_tables_match_network_and_each_other(labelled_study, network, tmp_path):
    paths = labelled_study.export(tmp_path / "out")
    accounts, ties, steps = read_tables(tmp_path / "out")
    graph = nx.relabel_nodes(nx.from_scipy_sparse_array(network.follows), dict(enumerate(network.ids)))
    assert sorted(zip(ties.source, ties.target, strict=True)) == sorted(
        {tuple(sorted(tie)) for tie in graph.edges(set(steps.id))}
    )
    assert list(steps)[:4] == ["chain", "step", "id", "weight"]
    assert steps.weight.tolist() == pytest.approx([1 / graph.degree[name] for name in steps.id])
    for _, chain in steps.groupby("chain"):
        assert nx.is_path(graph, chain.id.tolist())
    by_node = accounts.set_index("node")
    assert by_node.id[steps.node].tolist() == steps.id.tolist()
    assert by_node.id[ties.target_node].tolist() == ties.target.tolist()
    kept = steps[~steps.burn_in]
    assert accounts.weight @ accounts.posts == pytest.approx(
        (kept.weight * by_node.posts[kept.node].to_numpy()).sum() / kept.weight.sum()
    )
    answers = accounts.set_index("id").label_group.dropna()
    assert answers.tolist() == network.hidden["group"].set_axis(network.ids)[answers.index].tolist()
    assert len(answers) == 80
    scores = accounts.groupby("label_group").score_group_journalist.mean()
    assert scores["journalist"] > scores["other"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}


def test_special_characters_are_escaped_in_csv_and_graphml(study, tmp_path):
    graph = nx.cycle_graph(['<a href="x">', "=1+1", "007", "NA"])
    bio = '=HYPERLINK("x")\n</data>&\x1b[2J مرحبا'
    nx.set_node_attributes(graph, bio, "text")
    nx.set_node_attributes(graph, 7, "weight")
    nx.set_node_attributes(graph, True, 'is "<b>"')
    study.crawl(graph, steps=12)
    study.export(tmp_path)
    with (tmp_path / "accounts.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
    assert {row["profile_weight"] for row in rows} == {"7"}
    imported = nx.read_graphml(tmp_path / "network.graphml")
    assert nx.utils.edges_equal(imported.edges, graph.edges)
    node = imported.nodes["007"]
    assert (node["text"], node["label"], node['is "<b>"']) == (bio.replace("\x1b", r"\x1b"), "007", True)


def test_pseudonyms_are_random_and_omit_profiles(labelled_study, tmp_path):
    paths = labelled_study.export(tmp_path, pseudonyms=True, keep=["posts"])
    accounts, ties, steps = read_tables(tmp_path)
    real, second_export = labelled_study.tables(), labelled_study.tables(pseudonyms=True)
    assert not any("account-" in path.read_text() for path in paths)
    assert set(real.accounts) - set(accounts) == {"name", "text", "client"}
    assert accounts.score_group_other.nunique() <= 101 < real.accounts.score_group_other.nunique()
    assert not set(accounts.id) & set(real.accounts.id)
    assert {*ties.source, *ties.target, *steps.id} == set(accounts.id)
    assert (steps.id == second_export.steps.id).mean() < 0.2
    assert abs(steps.node.corr(real.steps.node)) < 0.5
    assert accounts.set_index("id").posts[steps.id].tolist() == (
        real.accounts.set_index("id").posts[real.steps.id].tolist()
    )
    with pytest.raises(InputError, match="no field 'age'"):
        labelled_study.tables(pseudonyms=True, keep=["age"])


def test_exported_placeholder_differs_from_stored_digest(study):
    study.crawl(nx.complete_graph(4), steps=9)
    study.forget("2")
    assert not {"2", make_placeholder("2")} & set(study.tables().accounts.id)


def test_export_requires_overwrite_to_replace_files(labelled_study, tmp_path):
    (tmp_path / "steps.csv").write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        labelled_study.export(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    labelled_study.export(tmp_path, overwrite=True)
    assert len(read_tables(tmp_path)[2]) == 400


def test_export_marks_unsettled_labels_and_gives_each_answer(study, tmp_path):
    study.crawl(nx.complete_graph(4), steps=9)
    study.import_labels({"0": "x", "1": "y"}, groups="x,y", by="first-name")
    study.import_labels({"0": "y", "1": "y", "2": "x"}, by="second-name")
    labels = study.tables().accounts.filter(regex="^label_").astype("str").fillna("")
    assert labels.pop("label_group").tolist() in (["x", "y", "x", ""], ["y", "y", "x", ""])
    assert labels.to_dict("list") == {
        "label_group_unsettled": ["True", "False", "False", ""],
        "label_group_by_first-name": ["x", "y", "", ""],
        "label_group_by_second-name": ["y", "y", "x", ""],
    }
    paths = study.export(tmp_path, pseudonyms=True)
    assert not any("-name" in path.read_text() for path in paths)
    assert sorted(pd.read_csv(paths[0]).filter(regex="_by_labeller[12]$").count()) == [2, 3]


def test_booleans_are_written_in_upper_case(study, tmp_path):
    graph = nx.cycle_graph(4)
    nx.set_node_attributes(graph, {0: True, 1: False}, "self")
    study.crawl(graph, steps=12)
    study.export(tmp_path)
    accounts, steps = (
        pd.read_csv(tmp_path / f"{name}.csv", dtype=str, na_filter=False) for name in ("accounts", "steps")
    )
    assert accounts["self"].tolist() == ["TRUE", "FALSE", "", ""]
    assert set(steps[["burn_in", "confirmed", "moved"]].to_numpy().flat) == {"TRUE", "FALSE"}
    with Study(tmp_path / "imported.db") as imported:
        imported.import_walk(tmp_path / "steps.csv", nodes=tmp_path / "accounts.csv")
        assert imported.tables().accounts["self"].equals(study.tables().accounts["self"])


def test_export_deletes_staging_directory_of_killed_export(labelled_study, tmp_path):
    (tmp_path / ".writing-abcd1234").mkdir()
    (tmp_path / ".writing-abcd1234" / "accounts.csv").write_text("real ids")
    (tmp_path / "notes.txt").write_text("mine")
    paths = labelled_study.export(tmp_path, pseudonyms=True)
    assert set(tmp_path.iterdir()) == {*paths, tmp_path / "notes.txt"}


def test_interrupted_export_preserves_previous_files(labelled_study, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    previous = {path: path.read_bytes() for path in labelled_study.export(tmp_path)}
    monkeypatch.setattr(export, "write_graphml", interrupt)
    with pytest.raises(KeyboardInterrupt):
        labelled_study.export(tmp_path, pseudonyms=True, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == previous


def test_export_never_replaces_the_study(labelled_study, tmp_path):
    with labelled_study.copy(tmp_path / "steps.csv") as study:
        with pytest.raises(InputError, match="the study itself"):
            study.export(tmp_path, overwrite=True)
        with pytest.raises(InputError, match="must be a directory"):
            study.export(tmp_path / "steps.csv", overwrite=True)
