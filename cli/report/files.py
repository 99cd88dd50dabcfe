"""Checks a report's output path. It loads no heavy library, so a command can call it before any work."""

import os
from pathlib import Path

from adjustedwalk.crawler.io.paths import expand_user_path
from adjustedwalk.crawler.io.writers import check_output_path
from adjustedwalk.estimation.errors import InputError

_GENERATOR_TAG = b'<meta name="generator" content="adjustedwalk '
_HEADER_BYTES = 1024


def check_page_path(path: str | os.PathLike[str], *, overwrite: bool = False, parameter: str = "out") -> None:
    """Raise InputError unless `path`, given as the keyword `parameter`, can take a report.

    Without `overwrite`, a report replaces only an earlier report or an empty file.
    """
    target, name = expand_user_path(path).resolve(), os.fspath(path)
    if target.suffix.lower() not in (".html", ".htm"):
        message = f"A report is an HTML file, so its name must end in .html, unlike {name!r}."
        raise InputError(message, code="unsupported_format", parameter=parameter, value=name)
    if not target.parent.is_dir():
        message = f"{name} cannot be written: its directory does not exist."
        raise InputError(message, code="unwritable_file", parameter=parameter, value=name)
    check_output_path(path, parameter=parameter, overwrite=overwrite, is_replaceable=_is_report)


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    return not header or _GENERATOR_TAG in header
