"""The `status` command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from adjustedwalk.estimation.messages import format_count
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.labelling.summary import LabelSummary
lazy from adjustedwalk.crawler.models import RECRUITMENT, REFUSALS
lazy from adjustedwalk.crawler.services.status import Status
lazy from adjustedwalk.estimation.labels.labels import MIN_LABELS

from ..formatting import format_exclusion
from ..options import JsonOption, StudyArgument
from ..terminal import show_json, show_line, show_next, show_note


def status(study: StudyArgument, json: JsonOption = False) -> None:
    """Show a study's progress, also while it is being crawled."""
    with _skip_dataframe_imports(), Study(study) as opened:
        study_status = opened.status()
    if json:
        show_json(study_status.to_dict())
        return
    for heading, line in _format_rows(study_status):
        show_line(f"{heading:<11} {line}")
    for summary in study_status.variables:
        show_outgrown_warning(summary)
    show_next(*study_status.next_command)


def show_outgrown_warning(summary: LabelSummary) -> None:
    """Warn if the crawl has outgrown the variable's labels."""
    if summary.outgrown:
        remedy = "Draw again, and label" if summary.outdated_draw else "Label"
        show_note(
            f"Warning: The crawl has outgrown the labels of {summary.name!r}, so estimates may be refused. "
            f"{remedy} at least {MIN_LABELS} accounts of the new draw. The earlier answers still count."
        )


class _DataFrameImportBlocker:
    def find_spec(self, name: str, *_arguments: object) -> None:
        if name in ("pandas", "pyarrow"):
            raise ModuleNotFoundError(name=name)


@contextmanager
def _skip_dataframe_imports() -> Iterator[None]:
    """Neo4j's driver eagerly imports these optional dependencies, which would double the run time."""
    sys.meta_path.insert(0, blocker := _DataFrameImportBlocker())
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)


def _format_rows(study_status: Status) -> Iterator[tuple[str, str]]:
    settings, progress = study_status.settings, study_status.progress
    yield "Study", study_status.location
    yield "Population", settings.population
    if settings.design == RECRUITMENT:
        size = settings.population_size
        yield "Source", "a respondent-driven sample"
        yield "Sample", f"{progress.fetched:,} respondents from {format_count(settings.chains, 'seed')}"
        yield "Weights", f"successive sampling from {size:,}" if size else "RDS-II"
    elif settings.source is None:
        yield "Source", "an imported walk"
    else:
        yield "Source", f"{settings.source.location or 'a program'} {settings.source.api_url or ''}".strip()
        walk_type = "simple" if settings.backtrack else "non-backtracking"
        if settings.design == "uniform":
            frame = settings.source.frame or settings.source.frame_url or "the source's frame"
            target = "" if settings.target == "all" else f", with target {settings.target}"
            yield "Sample", f"uniform, seed {settings.seed}, from {frame}{target}"
        else:
            yield "Walk", f"{walk_type}, seed {settings.seed}, {format_count(settings.chains, 'chain')}"
        budget = settings.budget
        limits = {"accounts": budget.accounts, "requests": budget.requests, "steps": budget.steps}
        limit_text = " or ".join(f"{limit:,} {name}" for name, limit in limits.items() if limit)
        state = "finished" if progress.finished else "not finished"
        yield "Budget", f"{limit_text}: {budget.compute_spent_fraction(progress):.0%} spent, {state}"
    request_text = format_count(progress.requests, "request")
    if settings.design != RECRUITMENT:
        yield "Accounts", f"{progress.fetched:,} fetched, {progress.seen:,} seen, in {request_text}"
    if settings.design == "uniform":
        yield "Windows", f"{progress.windows:,}"
    elif settings.design == "walk":
        yield "Steps", f"{progress.steps:,}, of which {progress.moves:,} were moves"
    closed_counts = progress.closed | progress.excluded
    for reason, description in REFUSALS.items():
        closed_count, refusal_count = closed_counts.get(reason, 0), progress.refusals.get(reason, 0)
        if closed_count or refusal_count:
            yield "Left out", format_exclusion(description, closed_count, refusal_count)
    for summary in study_status.variables:
        counts = ", ".join(f"{group} {count:,}" for group, count in summary.counts.items() if count)
        parts = [f"{summary.name}: {summary.answered:,} answered" + (f" ({counts})" if counts else "")]
        open_counts = {"waiting": summary.waiting, "gaps": len(summary.gaps), "disputed": summary.disputed}
        parts += [f"{count:,} {name}" for name, count in open_counts.items() if count]
        yield "Labels", ", ".join(parts + ["outgrown by the crawl"] * summary.outgrown)
