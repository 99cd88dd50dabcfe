"""Writes the generated pages of the manual. Run it with `make docs`."""

import subprocess
import sys
from pathlib import Path

from .library_reference import render_library_reference

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"


def render_command_reference() -> str:
    """Return the help of every command as Markdown."""
    arguments = ["adjustedwalk.cli.main", "utils", "docs", "--name", "adjustedwalk", "--title", "Commands"]
    return subprocess.check_output([sys.executable, "-m", "typer", *arguments], encoding="utf-8")


RENDERERS = {"commands.md": render_command_reference, "library.md": render_library_reference}

if __name__ == "__main__":
    for name, render_page in RENDERERS.items():
        (DOCS_DIRECTORY / name).write_text(render_page(), encoding="utf-8")
