"""The `report` command."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import Caveat
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.io.options import parse_read_options
lazy from adjustedwalk.crawler.io.unused_paths import find_unused_path

from ..options import (
    BinsOption,
    ByOption,
    CutoffOption,
    LabelErrorOption,
    LevelOption,
    MeanOption,
    OverwriteOption,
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
from ..terminal import show_line, show_next, show_warnings
lazy from ..report.files import check_page_path
lazy from ..report.study import study_report

_MISSING_GLYPHS = Caveat(
    "missing_glyphs",
    "No installed font has every letter of the names, so the PNG plots show boxes. Use --format svg, or "
    "install the Noto fonts.",
)


def report(
    study: StudyArgument,
    out: Annotated[Path, typer.Option(metavar="REPORT.html", help="The file to write.")] = Path(
        "report.html"
    ),
    title: Annotated[str | None, typer.Option(help="The report's heading.")] = None,
    variable: VariableOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    bins: BinsOption = None,
    weight_by: WeightByOption = None,
    method: Annotated[
        Literal["design", "matrix", "uncorrected"] | None,
        typer.Option(help="As for estimate. The default is the best that the study allows."),
    ] = None,
    confusion: Annotated[
        Path | None, typer.Option(help="Correct by this confusion matrix, whose rows are the truth.")
    ] = None,
    cutoff: CutoffOption = None,
    rank: RankOption = None,
    level: LevelOption = 0.95,
    plain: PlainOption = False,
    label_error: LabelErrorOption = None,
    size: SizeOption = None,
    mean: MeanOption = None,
    total: TotalOption = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each plot into this directory.")
    ] = None,
    format: Annotated[
        Literal["svg", "png"] | None, typer.Option(help="The format for --plots (default svg).")
    ] = None,
    read: ReadOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write one HTML file with the findings, tables, plots and methods. It names no account."""
    check_page_path(out, overwrite=overwrite)
    if format and plots is None:
        raise InputError(
            f"--format {format} applies to plot files only. Add --plots DIR.",
            code="unused_option",
            parameter="format",
            value=format,
        )

    with Study(study) as opened:
        document = study_report(
            opened,
            title=title,
            variable=variable,
            where=where,
            by=by,
            bins=parse_bins(bins),
            weight_by=weight_by,
            method=method,
            confusion=confusion,
            rank=rank,
            cutoff=cutoff or 0.2,
            level=level,
            plain=plain,
            label_error=label_error,
            size=size,
            means=parse_term_values("--mean", mean),
            totals=parse_term_values("--total", total),
            reading=parse_read_options(read),
        )
        next_command = opened.status().next_command
    plot_format = format or "svg"
    if plots is not None:
        document.check_plot_paths(plots, plot_format, overwrite=overwrite, parameter="plots")
    document.save(out, overwrite=overwrite)
    for paragraph in document.summary.split("\n\n"):
        show_line(paragraph)
        show_line()
    show_line(f"Wrote {out}.")
    show_warnings(document.warnings)
    if plots is not None:
        with warnings.catch_warnings(record=True, action="always") as caught:
            paths = document.save_plots(plots, plot_format, overwrite=overwrite)
        show_line(f"Wrote {format_count(len(paths), 'plot')} into {plots}.")
        if any("missing from font" in str(warning.message) for warning in caught):
            show_warnings([_MISSING_GLYPHS])
    if all(warning.code != "no_labels" for warning in document.warnings):
        next_command = ("export", study, "--out", str(find_unused_path("export")))
    elif next_command[0] == "estimate" and (where is not None or "--where" not in next_command):
        # `estimate` would fail as the report's did, unless it is restricted to the labelled subpopulation.
        next_command = ("label", "draw", study, *format_options(variable=variable, where=where))
    show_next(*next_command)
