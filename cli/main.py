"""The entry point: registers the commands, and turns an error into one line and exit status 1."""

import atexit
import gc
import inspect
import sys
from collections.abc import Callable
from itertools import groupby
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from adjustedwalk.estimation.errors import AdjustedWalkError
lazy from adjustedwalk.estimation.version import __version__

from .commands import label
from .commands.classify import classify
from .commands.crawl import crawl
from .commands.demo import demo
from .commands.describe import describe
from .commands.estimate import estimate
from .commands.plan import plan
from .commands.regress import compare, regress
from .commands.report import report
from .commands.serve import serve
from .commands.simulate_survey import simulate_survey
from .commands.simulate_walk import simulate_walk
from .commands.status import status
from .commands.survey import survey
from .commands.transfer import copy, export, forget, import_
from .hints import register_commands
from .terminal import show_error, show_line

_GC_THRESHOLD = 50_000
# In the order of --help. A name of two words is a subcommand.
_COMMANDS_BY_STAGE: dict[str, dict[str, Callable[..., None]]] = {
    "Get started": {
        "demo": demo,
        "status": status,
    },
    "Collect a sample": {
        "crawl": crawl,
        "import": import_,
    },
    "Label accounts": {
        "label draw": label.draw,
        "label serve": label.serve,
        "label import": label.import_,
        "label rename": label.rename,
        "classify": classify,
    },
    "Analyze": {
        "estimate": estimate,
        "describe": describe,
        "regress": regress,
        "compare": compare,
        "survey": survey,
        "plan": plan,
    },
    "Share and manage a study": {
        "report": report,
        "export": export,
        "copy": copy,
        "forget": forget,
    },
    "Test a design": {
        "serve": serve,
        "simulate walk": simulate_walk,
        "simulate survey": simulate_survey,
    },
}
_GROUP_HELP = {
    "label": "Draw accounts to label, and collect the answers.",
    "simulate": "Measure bias, error and coverage against a known truth.",
}


class _StagedGroup(TyperGroup):
    """Lists commands by stage, with each summary in full. Typer's own list truncates summaries."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        prefix = f"{self.name} " if ctx.parent else ""
        entries = [
            (stage if not prefix else "Commands", name.removeprefix(prefix), command)
            for stage, commands in _COMMANDS_BY_STAGE.items()
            for name, command in commands.items()
            if name.startswith(prefix)
        ]
        width = max(len(name) for _, name, _ in entries)
        for stage, rows in groupby(entries, key=lambda entry: entry[0]):
            with formatter.section(stage):
                formatter.write_dl([(name.ljust(width), _get_summary(command)) for _, name, command in rows])


def _get_summary(command: Callable[..., None]) -> str:
    return (inspect.getdoc(command) or "").partition("\n\n")[0]


def _show_version(requested: bool) -> None:
    if requested:
        show_line(f"adjustedwalk {__version__}")
        raise typer.Exit


def _initialize(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    register_commands(context.command)


def _create_app() -> typer.Typer:
    root = typer.Typer(
        name="adjustedwalk",
        help="Estimate group shares, homophily and visibility in networks that you can only sample.",
        cls=_StagedGroup,
        callback=_initialize,
        no_args_is_help=True,
        add_completion=False,
        # A traceback with local variables could show a token.
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    parents = {"": root}
    for name, description in _GROUP_HELP.items():
        parents[name] = typer.Typer(help=description, cls=_StagedGroup, no_args_is_help=True)
        root.add_typer(parents[name], name=name)
    for commands in _COMMANDS_BY_STAGE.values():
        for path, command in commands.items():
            parent, _, name = path.rpartition(" ")
            parents[parent].command(name, short_help=_get_summary(command))(command)
    return root


app = _create_app()


def main() -> None:
    """Run the command line."""
    # Imports create many objects but little garbage, and the final collection would only delay the exit.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    # Group names may be in any script, and a pipe's encoding may not be UTF-8.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except AdjustedWalkError as error:
        show_error(str(error))
        sys.exit(1)
    except OSError as error:
        show_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(1)
