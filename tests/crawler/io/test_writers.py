import os
import signal
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

from adjustedwalk.crawler.io.tables import read_table
from adjustedwalk.crawler.io.writers import write_atomic_file, write_table
from adjustedwalk.estimation.errors import InputError

FORMULAS = ["=1+1", "+cmd|' /C x'!A0", "-2+3", "@SUM(A1)", "'=quoted", "＝wide"]
PLAIN_TEXTS = ["007", "-12", "it's", "שלום", 'a "b", c\nd']
INTERRUPTED_WRITE = """
import os, sys
from adjustedwalk.crawler.io.writers import write_atomic_file
if sys.argv[3] == "named":
    del os.O_TMPFILE
with write_atomic_file(sys.argv[1]) as temporary_path:
    temporary_path.write_text("private")
    os.kill(os.getpid(), int(sys.argv[2]))
"""


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.tsv", "t.xlsx", "t.parquet"])
def test_write_table_round_trips_text(tmp_path, name):
    write_table(pd.DataFrame({"id": FORMULAS + PLAIN_TEXTS, "=x": 1.5}), tmp_path / name)
    table = read_table(tmp_path / name)
    assert table.to_dict("list") == {"id": FORMULAS + PLAIN_TEXTS, "=x": ["1.5"] * len(table)}


def test_write_table_escapes_formulas_and_control_characters(tmp_path):
    table = pd.DataFrame({"=name": [*FORMULAS, "\t=1", "\x1b[2J\u202e"], "n": -1})
    write_table(table, tmp_path / "t.csv")
    write_table(table, tmp_path / "t.xlsx")
    written = pd.read_csv(tmp_path / "t.csv")
    assert written["'=name"].tolist() == [*("'" + cell for cell in FORMULAS), "'\t=1", r"\x1b[2J\u202e"]
    assert written["n"].tolist() == [-1] * len(table)
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {"s"}


def test_write_table_adds_byte_order_mark_only_to_non_ascii_text(tmp_path):
    for text, prefix in [("e", b"id"), ("é", b"\xef\xbb\xbfid")]:
        write_table(pd.DataFrame({"id": [text]}), tmp_path / "t.csv")
        assert (tmp_path / "t.csv").read_bytes().startswith(prefix)


@pytest.mark.parametrize("is_named", [False, True])
def test_write_atomic_file_keeps_old_file_after_error(tmp_path, monkeypatch, is_named):
    if is_named:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with write_atomic_file(tmp_path / "t.csv") as temporary_path:
        temporary_path.write_text("old")
    with pytest.raises(InputError, match="No space"), write_atomic_file(tmp_path / "t.csv") as temporary_path:
        temporary_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert os.name == "nt" or (tmp_path / "t.csv").stat().st_mode & 0o077 == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs O_TMPFILE")
@pytest.mark.parametrize(
    ("signal_name", "mode", "leftover_count"),
    [("SIGTERM", "anonymous", 0), ("SIGKILL", "anonymous", 0), ("SIGKILL", "named", 1)],
)
def test_write_atomic_file_leaves_no_hidden_copy_after_signal(tmp_path, signal_name, mode, leftover_count):
    number = int(signal.Signals[signal_name])
    process = subprocess.run([sys.executable, "-c", INTERRUPTED_WRITE, tmp_path / "t.csv", str(number), mode])
    assert process.returncode == -number
    assert [path.name[:6] for path in tmp_path.iterdir()] == ["t.csv."] * leftover_count
    write_table(pd.DataFrame({"id": ["a"]}), tmp_path / "t.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_write_table_escapes_characters_invalid_in_xml(tmp_path):
    write_table(pd.DataFrame({"id": ["a\uffffb"]}), tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["id"].tolist() == [r"a\uffffb"]


@pytest.mark.parametrize("name", ["t.XLS", "t.xlsm", "t.xlsx.gz", "t.json", "t.graphml", "t.zip"])
def test_write_table_rejects_unsupported_extension(tmp_path, name):
    with pytest.raises(InputError, match="that format"):
        write_table(pd.DataFrame({"id": ["a"]}), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="Windows expands any name after a tilde")
def test_write_table_expands_only_home_directory_tilde(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    for name, expected_path in [("~/t.csv", home / "t.csv"), ("~old.csv", tmp_path / "~old.csv")]:
        write_table(pd.DataFrame({"id": ["a"]}), name)
        assert expected_path.is_file()
        assert read_table(name)["id"].tolist() == ["a"]
