import json
from xml.etree import ElementTree

import pandas as pd
import pytest
from typer.testing import CliRunner

from adjustedwalk.cli.main import app
from adjustedwalk.crawler import generate_network
from adjustedwalk.estimation import InputError

UNSAFE_NAME = "_$\\frac{$ <b>记者\x1b[31m"


def run_simulate_walk(*arguments):
    result = CliRunner().invoke(
        app, ["simulate", "walk", "--jobs=1", *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def test_simulate_walk_escapes_group_names_in_table_and_plots(tmp_path):
    network = generate_network(800)
    pd.DataFrame(dict(zip(["source", "target"], network.follows.nonzero(), strict=True))).to_csv(
        tmp_path / "edges.csv", index=False
    )
    nodes = network.profiles.assign(kind=network.hidden["group"].replace("journalist", UNSAFE_NAME))
    nodes.to_csv(tmp_path / "nodes.csv", index_label="id")
    files = [
        tmp_path / "edges.csv",
        "--nodes",
        tmp_path / "nodes.csv",
        "--group=kind",
        "--plots",
        tmp_path / "plots",
    ]
    table = run_simulate_walk(*files, "--accounts=300", "--labels=100", "--labels=150", "--runs=3")

    assert "\x1b" not in table
    assert "记者" in table
    assert sum(line.startswith("homophily") for line in table.splitlines()) == 12
    plots = sorted((tmp_path / "plots").iterdir())
    assert [path.name for path in plots] == ["coverage.svg", "errors.svg", "nrmse-by-labels.svg"]
    for path in plots:
        text = "".join(ElementTree.parse(path).getroot().itertext())
        assert "$\\frac{$ <b>记者" in text
        assert "walk, " in text
        assert "uniform, " in text


def test_simulate_walk_paper_prints_all_experiments():
    document = json.loads(run_simulate_walk("--paper", "--runs=2", "--json"))
    assert {row["sampler"] for row in document["samplers"]["results"]} == {"walk", "node", "edge", "snowball"}
    assert {row["error"] for row in document["errors"]["results"]} == {0, 0.1, 0.2, 0.3}
    assert {row["steps"] for row in document["sizes"]["results"]} == {1000, 1500, 2000, 2500, 3000}


@pytest.mark.parametrize(
    "arguments", [["--paper", "--size=50"], ["edges.csv", "--size=50"], ["--nodes=nodes.csv"]]
)
def test_simulate_walk_rejects_unused_option(arguments):
    with pytest.raises(InputError, match="has no effect"):
        run_simulate_walk(*arguments)


def test_simulate_walk_replaces_foreign_plot_only_with_overwrite(tmp_path):
    arguments = [
        "--size=500",
        "--accounts=100",
        "--error=0.1",
        "--sampler=node",
        "--runs=2",
        "--plots",
        tmp_path,
    ]
    path = tmp_path / "errors.svg"
    path.write_text("<svg/>")
    with pytest.raises(InputError) as error:
        run_simulate_walk(*arguments)
    assert (error.value.code, path.read_text()) == ("output_exists", "<svg/>")
    run_simulate_walk(*arguments, "--overwrite")
    assert path.read_text() != "<svg/>"
    run_simulate_walk(*arguments)
