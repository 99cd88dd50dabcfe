"""Terminal output. Results go to standard output, and everything else to standard error."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

lazy from rich import box
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.table import Table
lazy from rich.text import Text

from adjustedwalk.estimation.results import Caveat

from .formatting import escape_control_characters
from .hints import rewrite_keywords

_UNWRAPPED_WIDTH = 10_000


def show_line(line: str = "") -> None:
    print(escape_control_characters(line), flush=True)


def show_note(line: str) -> None:
    """Print `line` to standard error, with the library's keywords rewritten as options."""
    _print_to_stderr(rewrite_keywords(line))


def _print_to_stderr(line: str) -> None:
    print(escape_control_characters(line), file=sys.stderr, flush=True)


def show_error(message: str) -> None:
    show_note(f"Error: {message}")


def show_warnings(warnings: Iterable[Caveat]) -> None:
    for warning in warnings:
        show_note(f"Warning: {warning.message}")


def show_next(*arguments: object) -> None:
    """Print the next useful command, quoted so that it can be pasted."""
    _print_to_stderr(f"Next: adjustedwalk {shlex.join(map(str, arguments))}")


def show_json(value: object) -> None:
    print(json.dumps(_rewrite_warnings(value), indent=2, allow_nan=False))


def _rewrite_warnings(value: object) -> object:
    match value:
        case {"code": str(code), "message": str(message), **others}:
            return {"code": code, "message": rewrite_keywords(message), **others}
        case dict():
            return {key: _rewrite_warnings(item) for key, item in value.items()}
        case list() | tuple():
            return [_rewrite_warnings(item) for item in value]
    return value


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` columns are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(
            Text(escape_control_characters(name)),
            justify="left" if index < text_columns else "right",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH).print(table)


@contextmanager
def show_progress_bar(title: str, total: float = 1) -> Iterator[Callable[[float], None]]:
    """Show a progress bar if standard error is a terminal, and yield the function that advances it."""
    bar = Progress(console=Console(stderr=True), transient=True)
    task = bar.add_task(title, total=total)
    if sys.stderr.isatty():
        bar.start()
    try:
        yield lambda amount: bar.advance(task, amount)
    finally:
        bar.live.stop()
