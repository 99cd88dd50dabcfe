"""Library messages as the command line shows them."""

import json

import pytest
import typer.main

from adjustedwalk.cli.hints import register_commands, rewrite_keywords
from adjustedwalk.cli.main import app
from adjustedwalk.cli.terminal import show_json, show_next, show_note


@pytest.fixture(autouse=True, scope="module")
def registered_commands():
    register_commands(typer.main.get_command(app))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Widen `where`.", "Widen --where."),
        (
            "The study's `max_list` and the crawl's `seed=1`",
            "The study's --max-list and the crawl's --seed 1",
        ),
        ("`overwrite=True`", "--overwrite"),
        ("`directed=False`", "no --directed"),
        ('`where="posts > 3"`', "--where 'posts > 3'"),
        ("`variable=NAME`", "--variable NAME"),
        ("`cutoffs=[0.1, 0.2]`", "--cutoff 0.1 --cutoff 0.2"),
        ("`groups=['a', 'b']`", "--groups a,b"),
        ('`reading={"header": "no", "separator": ";"}`', "--read header=no --read 'separator=;'"),
        ("`Study.forget()`", "`adjustedwalk forget`"),
        ("`Study.draw_labels()`", "`adjustedwalk label draw`"),
    ],
)
def test_rewrite_keywords_substitutes_options_and_commands(message, expected):
    assert rewrite_keywords(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "`listener`",
        "`income=3`",
        "`Study.tables()`",
        "`floor area`",
        "Cannot parse 'y ~ `level` +'.",
        "`",
        "",
    ],
)
def test_rewrite_keywords_keeps_other_text(message):
    assert rewrite_keywords(message) == message


def test_notes_and_json_warnings_are_rewritten_but_values_are_not(capsys):
    show_json({"formula": "y ~ `level`", "warnings": [{"code": "example", "message": "Raise `level`."}]})
    show_note("Raise `level`.")
    show_next("survey", "--formula", "y ~ `level`")
    output = capsys.readouterr()
    assert json.loads(output.out) == {
        "formula": "y ~ `level`",
        "warnings": [{"code": "example", "message": "Raise --level."}],
    }
    assert output.err == "Raise --level.\nNext: adjustedwalk survey --formula 'y ~ `level`'\n"
