"""The rules behind `Status.next_command`, which the commands also use for their suggestions."""

from collections.abc import Sequence

from ..io.unused_paths import find_unused_path
from ..labelling.records import DrawSettings
from ..labelling.summary import LabelSummary
from ..models import Progress, Settings

_DEFAULT_ACCOUNT_BUDGET = 2000
_MIN_MOVE_COUNT = 50


def suggest_next_command(
    location: str, settings: Settings, progress: Progress, variables: Sequence[LabelSummary]
) -> tuple[str, ...]:
    """Return the arguments of the command that advances the study. Outgrown labels take priority."""
    summary = max(variables, key=lambda summary: (summary.outgrown, summary.waiting > 0), default=None)
    if settings.source and not (summary and summary.outgrown):
        if not progress.finished:
            return "crawl", location
        if settings.design == "walk" and progress.moves < _MIN_MOVE_COUNT:
            return "crawl", location, "--accounts", str(_DEFAULT_ACCOUNT_BUDGET)
    if summary is None:
        return _build_draw_command(location, DrawSettings(steps=0))
    return *suggest_label_command(location, summary), *(
        ("--variable", summary.name) if len(variables) > 1 else ()
    )


def suggest_label_command(
    location: str, summary: LabelSummary, *, allow_waiting: bool = False
) -> tuple[str, ...]:
    """Return the next command for one variable. With `allow_waiting`, unanswered accounts may remain."""
    if draw := summary.outdated_draw or summary.next_draw:
        return _build_draw_command(location, draw)
    can_estimate = summary.estimable and not summary.outgrown
    if summary.waiting and not (allow_waiting and can_estimate):
        return ("label", "serve", location) if summary.groups else ("label", "import", location, "sheet.csv")
    if can_estimate:
        return "estimate", location, *(("--where", summary.where) if summary.where else ())
    if summary.groups and not summary.rounds:
        return "label", "serve", location
    return _build_draw_command(location, DrawSettings(steps=0, where=summary.where))


def _build_draw_command(location: str, draw: DrawSettings) -> tuple[str, ...]:
    options = {
        "out": find_unused_path("sheet.csv"),
        "target": draw.target != "all" and draw.target,
        "seed": draw.seed,
        "favour": draw.favour,
        "where": draw.where,
    }
    words = (word for name, value in options.items() if value for word in (f"--{name}", str(value)))
    return "label", "draw", location, *words
