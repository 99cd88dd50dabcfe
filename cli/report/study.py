"""Assembles the report of a study."""

import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from adjustedwalk.crawler.io.tables import Table
from adjustedwalk.crawler.services.analysis import Method
from adjustedwalk.crawler.services.report_data import ReportData, compute_report_data
from adjustedwalk.crawler.study import Study, open_study
from adjustedwalk.estimation.errors import InputError

from ..findings import Finding, describe_correction, describe_groups, describe_size, format_notice
from . import checks, cross_table, results
from .designs import DesignDescription, describe_design
from .document import Report, Section
from .label_errors import build_label_errors_section
from .methods import build_study_methods
from .population import build_population_section, format_population


def study_report(
    study: Study | str | os.PathLike[str],
    *,
    title: str | None = None,
    variable: str | None = None,
    where: str | None = None,
    method: Method | None = None,
    confusion: Table | None = None,
    by: str | None = None,
    bins: Sequence[float] | None = None,
    weight_by: str | None = None,
    rank: str | None = None,
    cutoff: float | Sequence[float] = 0.2,
    level: float = 0.95,
    plain: bool = False,
    label_error: float | None = None,
    size: int | None = None,
    means: Mapping[str, float] | None = None,
    totals: Mapping[str, float] | None = None,
    reading: Mapping[str, str] | None = None,
) -> Report:
    """Build a study's findings, tables, plots and methods. Nothing is written to the study.

    | Section | Contents | Plots |
    |---|---|---|
    | Findings, Warnings | The results in sentences | |
    | Population | Whom the results describe, and who was excluded | |
    | Estimates | Corrected and uncorrected shares, visibility and homophily | `estimates` |
    | Subgroups, or Shares of activity | The shares for `by` or `weight_by`, and their test | `subgroups` |
    | Mixing | The share of ties between each pair of groups | `mixing` |
    | Visibility | At `cutoff`, and at 5, 10, 20 and 50% | `visibility` |
    | Size and degrees | Numbers of accounts, mean degrees and the degree distribution | `degrees` |
    | Walk | Effective size, R-hat and each chain's running estimate | `chains` |
    | Classifier | Confusion matrix, recall, precision and calibration | `confusion`, `calibration` |
    | Labelling errors | Estimated rates, and results if 0, 2, 5 or 10% of labels are wrong | |
    | More data | Margins with twice the requests or labels, and the cost of halving them | |
    | Methods, Appendix | Text for a paper, settings, references and the plots' numbers | |

    Plots show the 12 largest groups, and tables show all. Sentences round a value to about two digits of its
    interval's width. A value without an interval has at most two significant digits, and is plotted as a
    cross on a dotted line. The `where` condition is printed unless it mentions an id, handle, name, login,
    URL or email column. The title, group names and codebook meanings are printed as text.

    Args:
        study: A study, or its location.
        title: The report's heading.
        method: None selects "matrix" if `confusion` is given, and otherwise "design". With too few labels
            it falls back to uncorrected imported scores, or to sizes and degrees alone.
        cutoff: The top fraction, or fractions, of the findings on visibility.
        variable, where, by, bins, weight_by, confusion, rank, level, plain, label_error, size, means,
            totals, reading: As for `Study.estimate`.

    Raises:
        InputError: If an argument is invalid.
        NotEnoughDataError: If the study cannot support the `method` requested.
    """
    if not isinstance(study, Study | str | os.PathLike):
        message = f"`study` must be a Study or its location, not a {type(study).__name__}."
        raise InputError(message, code="invalid_study", parameter="study")
    with open_study(study) as opened:
        data = compute_report_data(
            opened.store,
            variable=variable,
            method=method,
            confusion=confusion,
            where=where,
            by=by,
            bins=bins,
            weight_by=weight_by,
            rank=rank,
            cutoffs=np.unique(cutoff).tolist() or [0.2],
            level=level,
            plain=plain,
            label_error=label_error,
            size=size,
            means=means,
            totals=totals,
            reading=reading,
        )
        return build_study_report(data, title)


def build_study_report(data: ReportData, title: str | None = None) -> Report:
    groups, design = data.groups, describe_design(data)
    label_facts = [(f"{groups.labelling.answered:,}", "accounts labelled")] if groups else []
    return Report(
        title=title or ("Groups in a network" if groups else "The size and degrees of a network"),
        subtitle=f"Population: {format_population(data.descriptives)}.",
        facts=[*design.list_facts(), *label_facts],
        notice=format_notice(data.warnings, groups.method if groups else ""),
        findings=list(_list_findings(data)),
        warnings=data.warnings,
        sections=[section for section in _build_sections(data, design) if section.blocks],
    )


def _list_findings(data: ReportData) -> Iterator[Finding]:
    if groups := data.groups:
        yield from describe_groups(groups.estimates, groups.simultaneous)
        if groups.cross_table:
            yield from cross_table.list_cross_table_findings(groups, groups.cross_table)
        if groups.uncorrected:
            # Of two groups, the findings concern the smaller.
            names = groups.names[1:] if len(groups.names) == 2 else groups.names
            yield from describe_correction(results.select_main_estimates(groups, names), groups.uncorrected)
    yield describe_size(data.descriptives)


def _build_sections(data: ReportData, design: DesignDescription) -> Iterator[Section]:
    groups = data.groups
    yield build_population_section(data.descriptives, design.coverage)
    if groups:
        yield results.build_estimates_section(groups)
        if groups.cross_table:
            yield cross_table.build_cross_table_section(groups, groups.cross_table)
        yield results.build_mixing_section(groups)
        yield results.build_visibility_section(groups)
    yield results.build_degrees_section(data)
    yield design.build_diagnostics_section()
    if groups and not groups.is_fully_labelled:
        yield checks.build_classifier_section(groups)
    if groups and groups.method == "design":
        yield build_label_errors_section(groups)
        yield checks.build_planning_section(groups)
    yield build_study_methods(data, design)
    yield results.build_appendix_section(data)
