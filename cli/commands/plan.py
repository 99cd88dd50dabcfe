"""The `plan` command."""

from dataclasses import asdict
from typing import Annotated

import typer

from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import JSON_FORMAT
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.io.unused_paths import find_unused_path

from ..formatting import format_group, format_number, format_quantity
from ..options import JsonOption, LevelOption, StudyArgument, VariableOption, WhereOption, format_options
from ..terminal import show_json, show_line, show_next


def plan(
    study: StudyArgument,
    margin: Annotated[float, typer.Option(help="The target half-width of the interval, such as 0.02.")],
    quantity: Annotated[
        str, typer.Option(help="share, tie_share, ingroup_share, homophily or visibility.")
    ] = "share",
    group: Annotated[str | None, typer.Option(help="Plan for one group, not for the least certain.")] = None,
    label_cost: Annotated[float, typer.Option(help="The cost of one label, in requests.")] = 10.0,
    variable: VariableOption = None,
    where: WhereOption = None,
    level: LevelOption = 0.95,
    json: JsonOption = False,
) -> None:
    """Compute how many more requests and labels a margin of error needs."""
    with Study(study) as opened:
        analysis = opened.analysis(variable)
        result = analysis.plan(
            margin, quantity=quantity, group=group, label_cost=label_cost, where=where, level=level
        )
        requests = analysis.snapshot.progress.requests + result.more_requests
        is_imported = analysis.snapshot.settings.source is None
    if json:
        show_json({"format": JSON_FORMAT, **asdict(result)})
        return
    unit = "account" if is_imported else "request"
    subject = " of ".join(filter(None, [format_quantity(result.limiting), format_group(result.limiting)]))
    show_line(f"The widest margin is {format_number(result.margin)}: {subject}.")
    show_line(
        f"Twice the {unit}s would make it {format_number(result.margin_with_double_requests)}, and twice "
        f"the labels {format_number(result.margin_with_double_labels)}."
    )
    resource = f"{unit}s" if result.buys_more == "requests" else "labels"
    show_line(f"At {label_cost:g} {unit}s to a label, {resource} buy more.")
    options = format_options(variable=variable, where=where)
    if not result.more_requests and not result.more_labels:
        show_line(f"A margin of {margin:g} is already reached.")
        show_next("report", study, "--out", find_unused_path("report.html"), *options)
        return
    labels, labels_alone = result.more_labels, result.labels_alone
    show_line(
        f"For a margin of {margin:g}: {format_count(result.more_requests, f'more {unit}')}, "
        f"then {format_count(labels, 'more label')}."
    )
    if result.more_requests:
        enough = "no number of labels" if labels_alone is None else format_count(labels_alone, "more label")
        show_line(f"Without {'sampling' if is_imported else 'crawling'} further, {enough} would do.")
        if is_imported:
            show_line(
                f"An imported sample cannot grow. A new one must be {result.growth:.1f} times as large."
            )
            labels = labels_alone or 0
        else:
            show_next("crawl", study, "--requests", requests)
    if labels:
        show_next("label", "draw", study, "--count", labels, "--out", find_unused_path("sheet.csv"), *options)
