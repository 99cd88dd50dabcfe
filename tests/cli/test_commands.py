"""The commands as a user types them. The manual's examples are run by tests/test_docs.py."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

import pytest
import typer.main

from adjustedwalk.cli.commands.demo_study import prepare_directory
from adjustedwalk.cli.formatting import escape_control_characters, format_number
from adjustedwalk.cli.main import app
from adjustedwalk.estimation import InputError


def test_estimate_prints_documented_json(cli, demo_directory):
    printed = json.loads(cli("estimate", demo_directory / "study.db", "--json").stdout)
    assert printed["format"] == 1
    assert all({"code", "message"} == warning.keys() for warning in printed["warnings"])
    found = {(each["quantity"], each["group"], each["other"]): each for each in printed["estimates"]}
    quantities = {"share", "tie_share", "ingroup_share", "homophily", "visibility", "mean_degree", "size"}
    quantities.add("overrepresentation")
    assert {quantity for quantity, _, _ in found} == quantities
    share = found["share", "journalist", None]
    assert share["method"] == "design"
    assert share["low"] < share["value"] < share["high"]
    assert abs(share["value"] - 0.2) < 4 * share["se"]


def test_status_prints_progress_and_next_command(cli, demo_directory):
    status = json.loads(cli("status", demo_directory / "study.db", "--json").stdout)
    assert (status["progress"]["fetched"], status["variables"][0]["answered"]) == (2000, 400)
    assert status["next_command"][0] == "estimate"


def test_demo_writes_report_and_keeps_existing_files(cli, demo_directory):
    assert "journalist" in (demo_directory / "report.html").read_text()
    assert (demo_directory / "result.png").read_bytes().startswith(b"\x89PNG")
    assert "would be replaced" in cli("demo", "--out", demo_directory, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["crawl", "s.db"], "give --source"),
        (["crawl", "s.db", "--source", "missing.csv"], "is not a file"),
        (["crawl", "s.db", "--source", "edges.csv", "--start", "z"], "Cannot start at 'z'"),
        (["crawl", "edges.csv", "--source", "edges.csv"], "not a study"),
        (["status", "s.db"], "no study"),
    ],
)
def test_invalid_input_prints_one_line_and_stores_nothing(cli, tmp_path, arguments, cause):
    edges = tmp_path / "edges.csv"
    edges.write_text("source,target\na,b\n")
    process = cli(*arguments, status=1)
    [line] = process.stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "s.db").exists()
    assert edges.read_text() == "source,target\na,b\n"


def test_output_escapes_unencodable_characters(cli, tmp_path, demo_directory):
    shutil.copy(demo_directory / "study.db", tmp_path / "新闻.db")
    assert "\\u65b0\\u95fb.db" in cli("status", "新闻.db", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_help_loads_no_heavy_library():
    probe = "import sys, adjustedwalk.cli.main; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pandas", "scipy", "aiohttp", "neo4j", "matplotlib"} & set(loaded.split())


def test_escape_control_characters_escapes_ansi_and_bidi_codes():
    assert escape_control_characters("a\x1b[2J\u202eb\nعربي") == "a\\x1b[2J\\u202eb\\nعربي"


def test_format_number_scales_decimals():
    values = [None, 0.0, -0.00001, 0.00123, 0.2224, 12.345, 12345.6]
    assert [*map(format_number, values)] == ["-", "0.000", "0.0000", "0.0012", "0.222", "12.35", "12,346"]


def list_commands(group, path):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from list_commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def test_help_lists_every_command_by_stage_without_truncation(cli):
    output = cli("--help").stdout
    assert "..." not in output.partition("\n")[2]
    assert output.index("Collect a sample:") < output.index("  crawl ") < output.index("Analyze:")
    for path, command in list_commands(typer.main.get_command(app), ""):
        summary = command.help.partition("\n\n")[0]
        assert "".join(f"{path} {summary}".split()) in "".join(output.split())


def test_version_matches_distribution(cli):
    assert cli("--version").stdout == f"adjustedwalk {version('adjustedwalk')}\n"
    for package in ("cli", "crawler", "estimation"):
        assert import_module(f"adjustedwalk.{package}").__version__ == version("adjustedwalk")


def test_estimate_leads_with_findings_and_omits_complements(cli, demo_directory):
    default, full = (
        cli("estimate", demo_directory / "study.db", *options).stdout for options in ([], ["--all-rows"])
    )
    assert default.startswith("The group “journalist” makes up about")
    # The complements are the larger group's share, visibility and over-representation.
    assert full.count("\n  other ") - default.count("\n  other ") == 3
    assert full.count("\n  journalist ") == default.count("\n  journalist ")


def test_demo_replaces_only_its_own_file_names_with_overwrite(tmp_path):
    for name in ("nodes.csv", "notes.txt"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=r"nodes\.csv exists"):
        prepare_directory(tmp_path, overwrite=False)
    assert (tmp_path / "nodes.csv").read_text() == "mine"
    prepare_directory(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
