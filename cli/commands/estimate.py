"""The `estimate` command."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.io.options import parse_read_options
lazy from adjustedwalk.crawler.io.unused_paths import find_unused_path
lazy from adjustedwalk.crawler.services.report_data import estimate_simultaneous

from ..estimates import show_cross_table, show_estimates, show_findings
from ..options import (
    AllRowsOption,
    BinsOption,
    ByOption,
    CompareOption,
    CutoffOption,
    JsonOption,
    LabelErrorOption,
    LevelOption,
    MeanOption,
    PlainOption,
    RankOption,
    ReadOption,
    SizeOption,
    StudyArgument,
    TotalOption,
    VariableOption,
    WeightByOption,
    WhereOption,
    format_options,
    parse_bins,
    parse_term_values,
)
from ..terminal import show_json, show_next, show_warnings


def estimate(
    study: StudyArgument,
    method: Annotated[
        Literal["design", "matrix", "uncorrected"],
        typer.Option(help="Correct by the drawn labels, by a confusion matrix, or not at all."),
    ] = "design",
    confusion: Annotated[
        Path | None, typer.Option(help="For --method matrix: a confusion matrix whose rows are the truth.")
    ] = None,
    variable: VariableOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    bins: BinsOption = None,
    weight_by: WeightByOption = None,
    cutoff: CutoffOption = None,
    rank: RankOption = None,
    compare: CompareOption = None,
    level: LevelOption = 0.95,
    plain: PlainOption = False,
    label_error: LabelErrorOption = None,
    size: SizeOption = None,
    mean: MeanOption = None,
    total: TotalOption = None,
    all_rows: AllRowsOption = False,
    read: ReadOption = None,
    json: JsonOption = False,
) -> None:
    """Estimate group shares, tie shares, homophily, visibility and sizes, with intervals.

    The classifier is trained first if there are new labels.
    """
    with Study(study) as opened:
        compute_estimates = partial(
            opened.analysis(variable).estimate,
            method=method,
            confusion=confusion,
            where=where,
            by=by,
            bins=parse_bins(bins),
            weight_by=weight_by,
            rank=rank,
            cutoffs=list(dict.fromkeys(cutoff or [0.2])),
            compare=compare,
            plain=plain,
            label_error=label_error,
            size=size,
            means=parse_term_values("--mean", mean),
            totals=parse_term_values("--total", total),
            reading=parse_read_options(read),
        )
        result = compute_estimates(level=level)
        if json:
            show_json(result.to_dict())
            show_warnings(result.warnings)
            return
        if by is not None or weight_by is not None:
            show_cross_table(result, all_rows=all_rows)
        else:
            show_findings(result, estimate_simultaneous(result, compute_estimates))
            show_estimates(result, all_rows=all_rows)
    show_warnings(result.warnings)
    options = format_options(
        variable=variable,
        where=where,
        by=by,
        bins=bins,
        weight_by=weight_by,
        method=None if method == "design" else method,
        confusion=confusion,
        rank=rank,
        level=None if level == 0.95 else level,
        label_error=label_error,
        cutoff=cutoff,
        size=size,
        mean=mean,
        total=total,
        read=read,
    )
    show_next("report", study, "--out", find_unused_path("report.html"), *options, *["--plain"] * plain)
