"""The `regress` and `compare` commands."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

lazy from adjustedwalk.crawler import Study

from ..options import (
    AllRowsOption,
    CutoffOption,
    JsonOption,
    LevelOption,
    OverwriteOption,
    PlainOption,
    RankOption,
    StudyArgument,
    VariableOption,
    WhereOption,
)
from ..regression import show_comparison, show_regression
from ..terminal import show_json, show_next, show_note, show_warnings
lazy from ..plots.regression import comparison_plot, regression_plot
lazy from ..plots.style import check_plot_path
lazy from ..report.files import check_page_path
lazy from ..report.regression import regression_report

FamilyOption = Annotated[
    Literal["gaussian", "binomial", "poisson"],
    typer.Option(help="The model of --formula: linear, logistic or Poisson."),
]
PlotOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the plot, as .svg or .png.")]


def regress(
    study: StudyArgument,
    formula: Annotated[str, typer.Option(help="The model, such as 'log1p(followers) ~ group * age_days'.")],
    family: FamilyOption = "gaussian",
    where: WhereOption = None,
    level: LevelOption = 0.95,
    plain: PlainOption = False,
    plot: PlotOption = None,
    report: Annotated[Path | None, typer.Option(metavar="REPORT.html", help="Write a report.")] = None,
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Fit a linear, logistic or Poisson model to profile columns and label variables.

    The coefficients and their intervals are corrected for the sampling design and the classifier's errors.
    """
    if plot is not None:
        check_plot_path(plot, overwrite=overwrite, parameter="plot")
    if report is not None:
        check_page_path(report, overwrite=overwrite, parameter="report")
    with Study(study) as opened:
        result = opened.regress(formula, family=family, where=where, level=level, plain=plain)
        if report is not None:
            regression_report(result, opened).save(report, overwrite=overwrite)
    if plot is not None:
        regression_plot(result).save(plot, overwrite=overwrite)
    if json:
        show_json(result.to_dict())
    else:
        show_regression(result)
    show_warnings(result.warnings)
    for path in filter(None, (plot, report)):
        show_note(f"Wrote {path}.")
    if report is None and not json:
        show_next(*sys.argv[1:], "--report", "regression.html")


def compare(
    study: StudyArgument,
    other_study: Annotated[
        str, typer.Argument(metavar="OTHER_STUDY", help="The study to subtract.", show_default=False)
    ],
    variable: VariableOption = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Compare this profile column instead. May be repeated."),
    ] = None,
    formula: Annotated[str | None, typer.Option(help="Compare this model's coefficients instead.")] = None,
    family: FamilyOption = "gaussian",
    where: WhereOption = None,
    rank: RankOption = None,
    cutoff: CutoffOption = None,
    level: LevelOption = 0.95,
    all_rows: AllRowsOption = False,
    plot: PlotOption = None,
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Estimate the differences between two studies, such as two dates or two platforms."""
    if plot is not None:
        check_plot_path(plot, overwrite=overwrite, parameter="plot")
    with Study(study) as opened:
        result = opened.compare(
            other_study,
            variable=variable,
            columns=column or (),
            formula=formula,
            family=family,
            where=where,
            rank=rank,
            cutoffs=list(dict.fromkeys(cutoff or [0.2])),
            level=level,
        )
    if json:
        show_json(result.to_dict())
    else:
        show_comparison(result, all_rows=all_rows)
    show_warnings(result.warnings)
    if plot is not None:
        comparison_plot(result).save(plot, overwrite=overwrite)
        show_note(f"Wrote {plot}.")
