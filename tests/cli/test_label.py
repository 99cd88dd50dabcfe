"""The `label` and `status` commands."""

import shutil
import subprocess
import sys

import networkx as nx
import pytest

from adjustedwalk.crawler import Desk, Study, generate_network
from tests.labelling import label_from_truth


@pytest.fixture(scope="module")
def outgrown_path(tmp_path_factory):
    network, path = generate_network(1_500), tmp_path_factory.mktemp("label") / "study.db"
    with Study(path) as study:
        study.crawl(network, steps=200)
        label_from_truth(study, network, 25)
        study.crawl(network, steps=800)
    return path


@pytest.fixture
def study_path(outgrown_path, tmp_path):
    return shutil.copy(outgrown_path, tmp_path)


def test_draw_overwrites_on_request_and_suggests_its_variable(cli, study_path, tmp_path):
    (tmp_path / "notes.csv").write_text("notes")
    command = ["label", "draw", study_path, "--count", 5, "--variable", "language", "--out", "notes.csv"]
    assert "--overwrite" in cli(*command, status=1).stderr
    assert "notes.csv --variable language" in cli(*command, "--overwrite").stderr
    assert (tmp_path / "notes.csv").read_text("utf-8-sig").startswith("key,id,")


def test_status_reports_outgrown_labels(cli, study_path):
    warning, suggestion = cli("status", study_path).stderr.splitlines()
    assert "outgrown the labels of 'group'" in warning
    assert suggestion == f"Next: adjustedwalk label draw {study_path} --out sheet.csv"


def test_import_suggests_the_next_planned_sheet(cli, study_path, tmp_path):
    with Study(study_path) as study:
        study.draw_labels().sheet.assign(group="other").to_csv(tmp_path / "sheet.csv", index=False)
    note, suggestion = cli("label", "import", study_path, "sheet.csv").stderr.splitlines()[-2:]
    assert "125 of 425 planned answers" in note
    assert suggestion == f"Next: adjustedwalk label draw {study_path} --out sheet-2.csv"


def test_rename_merges_only_on_request_and_lists_conflicts(cli, study_path):
    with Study(study_path) as study:
        account_id = study.store.read_ids()[0]
        study.import_labels({account_id: "other"}, by="labeller 1")
        study.import_labels({account_id: "journalist"}, by="Ann")
        assert "--merge" in cli("label", "rename", study_path, "labeller 1", "Ann", status=1).stderr
        output = cli("label", "rename", study_path, "labeller 1", "Ann", "--merge").stdout
        assert output.splitlines()[-1].split() == ["group", account_id, "journalist", "other"]
        assert Desk(study).people() == ["Ann"]


def test_status_imports_no_heavy_library_and_leaves_them_importable(store_location):
    with Study(store_location) as study:
        study.crawl(nx.karate_club_graph(), steps=100)
        study.import_labels(study.draw_labels(4).sheet.assign(group=["a", "b"] * 2))
    program = f"""
import importlib.util, sys
from adjustedwalk.cli.main import app
app(["status", {store_location!r}], standalone_mode=False)
assert not {{"pandas", "pyarrow", "scipy", "sklearn"}} & sys.modules.keys()
assert importlib.util.find_spec("pandas")
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
