"""The worked study runs offline, and its estimates agree with the generated truth."""

import shutil
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

NOTEBOOK_PATH = Path(__file__).parent.parent / "examples/study.ipynb"

# Runs in the kernel, after the last cell. Four standard errors hold for any seed.
ASSERTIONS = """
import pytest

assert share.value == pytest.approx(truth.get("share", "journalist").value, abs=4 * share.se)
assert effect.value == pytest.approx(true_effect, abs=4 * effect.se)
assert change.value == pytest.approx(0.1, abs=4 * change.se)
assert max(share.se, change.se) < 0.06
assert (output_directory / "tables/analysis.csv").exists()
"""
R_ASSERTION = """
if "there is no package called" not in r_process.stderr:
    assert [*map(float, r_process.stdout.split())] == pytest.approx([share.value, share.se], rel=1e-3)
"""


def test_notebook_recovers_generated_truth(tmp_path, monkeypatch):
    for name in ("TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(ASSERTIONS + R_ASSERTION * bool(shutil.which("Rscript"))))
    # Free TCP ports can be taken by a parallel test before the kernel binds them.
    monkeypatch.chdir(tmp_path)
    manager = AsyncKernelManager(transport="ipc", ip="kernel")
    NotebookClient(notebook, km=manager, timeout=300).execute(cleanup_kc=True)
