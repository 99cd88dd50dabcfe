"""Rewrites the Python keywords and `Study` methods in a library message as options and commands."""

import ast
import re
import shlex
from typing import Any

_OPTION_BY_KEYWORD = {
    "columns": "column",
    "cutoffs": "cutoff",
    "means": "mean",
    "networks": "network",
    "quantiles": "quantile",
    "reading": "read",
    "sampled": "sample",
    "totals": "total",
}
_COMMAND_BY_METHOD = {"draw_labels": "label draw", "import_labels": "label import", "import_walk": "import"}
_REFERENCE = re.compile(
    # A quoted value is the user's text, such as a formula with backticks, so it is matched and kept.
    r"""(?<!\w)(?P<quote>['"])[^'"]*(?P=quote)(?!\w)"""
    r"|`Study\.(?P<method>\w+)\(\)`"
    r"|`(?P<keyword>[a-z][a-z_]*)(?:=(?P<value>[^`]+))?`"
)

_commands: set[str] = set()
_is_repeatable_by_option: dict[str, bool] = {}


def register_commands(group: Any, prefix: str = "") -> None:
    """Record the commands and options under the Typer `group`. Only these are ever substituted."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            register_commands(command, f"{prefix}{name} ")
            continue
        _commands.add(prefix + name)
        for parameter in command.params:
            _is_repeatable_by_option.update(
                dict.fromkeys([*parameter.opts, *parameter.secondary_opts], parameter.multiple)
            )


def rewrite_keywords(message: str) -> str:
    """Return `message` with `seed=1` as --seed 1, and `Study.forget()` as `adjustedwalk forget`.

    Outside the command line no command is registered, so `message` is returned unchanged.
    """
    return _REFERENCE.sub(_rewrite_reference, message)


def _rewrite_reference(match: re.Match[str]) -> str:
    if method := match["method"]:
        command = _COMMAND_BY_METHOD.get(method, method)
        return f"`adjustedwalk {command}`" if command in _commands else match[0]
    keyword = match["keyword"] or ""
    option = "--" + _OPTION_BY_KEYWORD.get(keyword, keyword).replace("_", "-")
    if option not in _is_repeatable_by_option:
        return match[0]
    if match["value"] is None:
        return option
    try:
        return _format_option(option, ast.literal_eval(match["value"]))
    except ValueError, SyntaxError:
        # A placeholder, as in `variable=NAME`.
        return f"{option} {match['value']}"


def _format_option(option: str, value: object) -> str:
    match value:
        case True:
            return option
        case False | None:
            negated = option.replace("--", "--no-", 1)
            return negated if negated in _is_repeatable_by_option else f"no {option}"
        case dict():
            arguments = [f"{key}={item}" for key, item in value.items()]
        case list() | tuple():
            items = [str(item) for item in value]
            arguments = items if _is_repeatable_by_option[option] else [",".join(items)]
        case _:
            arguments = ["..." if value is ... else str(value)]
    return " ".join(f"{option} {shlex.quote(argument)}" for argument in arguments)
