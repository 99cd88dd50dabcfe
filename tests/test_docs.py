"""The manual's examples run, its links resolve, and its references match the source."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
import typer.main

from adjustedwalk.cli.main import app
from adjustedwalk.crawler.sources.api_config import read_api_config
from tests.released.interface import list_options
from tools.generate_references import RENDERERS

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
MANUAL_PAGES = [page for page in PAGES if page.name not in RENDERERS and page.parent.name != "measurements"]


def get_page_name(page):
    return page.relative_to(ROOT).as_posix()


def find_examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [*filter(find_examples, MANUAL_PAGES)], ids=get_page_name)
def test_examples_run(page, demo_directory, tmp_path):
    shutil.copytree(demo_directory, tmp_path / "demo")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, blocks in groupby(find_examples(page), key=lambda block: block[0]):
        runner = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        script = "\n".join(code for _, code in blocks)
        process = subprocess.run(
            [*runner, "-c", script],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert process.returncode == 0, process.stderr


def test_console_examples_parse():
    """These name real platforms or the reader's files, so they are parsed and never invoked."""
    text = "".join(page.read_text() for page in MANUAL_PAGES)
    lines = re.findall(r"^\$ adjustedwalk (.*)", text, re.MULTILINE)
    assert lines
    for line in lines:
        command, arguments = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(line, arguments)


def test_toml_example_is_valid(tmp_path):
    [example] = re.findall(r"^```toml\n(.*?)^```$", (DOCS / "collecting.md").read_text(), re.S | re.M)
    (tmp_path / "api.toml").write_text(example)
    assert read_api_config(tmp_path / "api.toml").paging.cursor == "meta.next"


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=get_page_name)
def test_inline_options_exist(page):
    spans = re.findall(r"(?<!`)`([^`\n]+)`", page.read_text())
    mentioned = {
        option for span in spans if "docker" not in span for option in re.findall(r"--[a-z-]+", span)
    }
    assert mentioned - {"--help"}.union(*list_options().values()) == set()


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*.ipynb")], ids=get_page_name
)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def read_source(*directories):
    return "".join(path.read_text() for name in directories for path in (ROOT / name).rglob("*.py"))


def test_pages_named_in_source_exist():
    paths = set(re.findall(r"docs/[\w/-]+\.md", read_source("cli", "crawler", "estimation", "benchmarks")))
    assert {path for path in paths if not (ROOT / path).exists()} == set()


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [name for name in map(get_page_name, PAGES[1:]) if f"({name})" not in readme] == []


def test_warning_table_matches_source():
    source = read_source("cli", "crawler", "estimation")
    emitted = set(re.findall(r'(?:Caveat|add_warning)\(\s*"(\w+)"', source))
    first_cells = re.findall(r"^\| (`.*?) \|", (DOCS / "warnings.md").read_text(), re.MULTILINE)
    documented = set(re.findall(r"\w+", " ".join(first_cells)))
    assert emitted - documented == set()
    assert {code for code in documented if f'"{code}"' not in source} == set()


@pytest.mark.parametrize("name", RENDERERS)
def test_generated_reference_is_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == RENDERERS[name](), "Run `make docs`."


def test_library_reference_documents_released_names():
    released = json.loads((ROOT / "tests/released/interface.json").read_text())["names"]
    _, *sections = re.split(r"^### ", (DOCS / "library.md").read_text(), flags=re.MULTILINE)
    documented = set()
    for section in sections:
        owner = section.split("`")[1]
        members = re.findall(r"^(?:#### `\w+\.|- `)(\w+)", section, re.MULTILINE)
        documented |= {owner, *(f"{owner}.{member}" for member in members)}
    assert {name.partition(":")[2] for name in released} - documented == set()
