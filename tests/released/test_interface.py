"""A program that follows the released manual keeps working."""

import json
import pkgutil
from pathlib import Path

import pytest

from tests.crawler.storage import format_1

from .interface import (
    collect_results,
    compute_golden_estimates,
    list_field_paths,
    list_options,
    list_parameters,
)

DIRECTORY = Path(__file__).parent
RELEASED = json.loads((DIRECTORY / "interface.json").read_text())


@pytest.mark.parametrize("name", RELEASED["names"])
def test_released_name_resolves(name):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("name", RELEASED["parameters"])
def test_function_accepts_released_parameters(name):
    expected = RELEASED["parameters"][name]
    positional, keywords = list_parameters(name)
    assert positional[: len(expected["positional"])] == expected["positional"]
    assert set(expected["keywords"]) - keywords == set()


@pytest.mark.parametrize("command", RELEASED["options"])
def test_command_accepts_released_options(command):
    assert set(RELEASED["options"][command]) - set(list_options()[command]) == set()


def test_results_keep_released_fields_and_json_keys(tmp_path):
    results = collect_results(tmp_path)
    missing = {
        name: set(paths) - list_field_paths(results[name]) for name, paths in RELEASED["fields"].items()
    }
    assert {name: paths for name, paths in missing.items() if paths} == {}


def test_source_keeps_released_warning_codes():
    packages = [DIRECTORY.parents[1] / name for name in ("cli", "crawler", "estimation")]
    source = "".join(path.read_text() for package in packages for path in package.rglob("*.py"))
    assert [code for code in RELEASED["warning_codes"] if f'"{code}"' not in source] == []


def test_format_1_study_gives_released_estimates(store_location):
    format_1.restore(store_location)
    expected = json.loads((DIRECTORY / "estimates.json").read_text())
    actual = compute_golden_estimates(store_location)
    # The classifier's scores are single precision.
    assert {key: actual[key] for key in expected} == pytest.approx(expected, rel=1e-5)
