"""The report of a regression."""

import os
from collections.abc import Iterator

from adjustedwalk.crawler.services.report_data import ReportData
from adjustedwalk.crawler.study import Study, open_study
from adjustedwalk.estimation.regression.results import Regression, TermEstimate

from ..findings import Finding, format_notice
from ..formatting import (
    MISSING_VALUE,
    format_estimate,
    format_fixed,
    format_level,
    format_name,
    format_percent,
    format_point,
    format_range,
    format_value,
    isolate_text,
    join_phrases,
)
from ..plots.regression import regression_plot
from ..regression import MODEL_NAMES, RATIO_NAMES, compute_ratio, format_p_value
from .designs import DesignDescription, describe_design
from .document import FigureBlock, Report, Section, Table
from .population import build_population_section, format_population
from .references import build_methods_section
from .results import format_withheld_note

_MAX_FINDINGS = 6


def regression_report(
    result: Regression, study: Study | str | os.PathLike[str], *, title: str | None = None
) -> Report:
    """Build a regression's findings, tables, plots and methods.

    Args:
        result: The result of `Study.regress`.
        study: The study that gave it, or its location. It supplies the sampling methods.
        title: The report's heading.
    """
    with open_study(study) as opened:
        data = ReportData(
            analysis=opened.analysis(), where=None, descriptives=result, groups=None, warnings=()
        )
        design = describe_design(data)
        label_facts = [(f"{result.details['labels']:,}", "labels used")] if result.variables else []
        return Report(
            title=title or f"{MODEL_NAMES[result.family]} regression of {isolate_text(result.response)}",
            subtitle=f"Model: {isolate_text(result.formula)}. Population: {format_population(result)}.",
            facts=[*design.list_facts(), *label_facts],
            notice=format_notice(result.warnings),
            findings=list(_list_findings(result)),
            warnings=result.warnings,
            sections=[
                *_build_estimate_sections(result),
                build_population_section(result, design.coverage),
                _build_methods(result, design),
            ],
        )


def _list_findings(result: Regression) -> Iterator[Finding]:
    effects, response = result.list_terms("marginal_effect"), format_name(result.response)
    for effect in effects[:_MAX_FINDINGS]:
        term, detail = format_name(effect.term), f"The average marginal effect is {format_estimate(effect)}"
        reference = result.references.get(effect.term.partition("[")[0])
        detail += f", against {format_name(reference)}." if reference else "."
        if effect.p_value is None or effect.p_value > 1 - result.level:
            yield Finding(f"The data leave open whether {response} is associated with {term}.", detail)
        else:
            direction = "higher" if (effect.value or 0) > 0 else "lower"
            others = ", at equal values of the other variables" * (len(effects) > 1)
            yield Finding(f"{response} is {direction} with {term}{others}.", detail)
    if not effects:
        first = result.list_terms()[0]
        yield Finding(f"The coefficient of {format_name(first.term)} is {format_estimate(first)}.")


def _build_estimate_sections(result: Regression) -> Iterator[Section]:
    references = [
        f"{format_name(category)} for {format_name(name)}" for name, category in result.references.items()
    ]
    reference_note = f"The reference is {join_phrases(references)}. " if references else ""
    for quantity, title in (("coefficient", "Coefficients"), ("marginal_effect", "Average marginal effects")):
        if not (terms := result.list_terms(quantity)):
            continue
        ratio_name = RATIO_NAMES.get(result.family) if quantity == "coefficient" else None
        table = Table(
            f"{title} for {format_name(result.response)}",
            [
                "Term",
                "Estimate",
                "Standard error",
                format_level(result.level),
                "p",
                *([ratio_name.capitalize()] if ratio_name else []),
                "Variance from labels",
            ],
            [_format_row(each, with_ratio=bool(ratio_name)) for each in terms],
            reference_note + format_withheld_note(terms),
        )
        caption = f"{title}, with {format_level(result.level)}s. Each term has its own scale."
        yield Section(title, [FigureBlock(f"{quantity}s", caption, regression_plot(result, quantity)), table])


def _format_row(term: TermEstimate, *, with_ratio: bool) -> list[str]:
    ratio = format_fixed(None if term.term == "Intercept" else compute_ratio(term.value), 3)
    return [
        isolate_text(term.term),
        format_point(term),
        format_value(term, term.se),
        format_range(term),
        format_p_value(term.p_value) or MISSING_VALUE,
        *[ratio] * with_ratio,
        format_percent(term.label_variance),
    ]


def _build_methods(result: Regression, design: DesignDescription) -> Section:
    estimation = [
        f"We fitted the {MODEL_NAMES[result.family].lower().replace('poisson', 'Poisson')} model "
        f"{isolate_text(result.formula)} by weighted estimating equations. Its coefficients estimate those "
        "of the same fit to the whole population, and describe association, not cause. Accounts with a "
        "missing value were excluded."
    ]
    if result.variables:
        estimation.append(
            f"For {join_phrases(map(format_name, result.variables))}, each account entered once for each "
            "group, weighted by its predicted probability of that group plus, if it was labelled, the "
            "prediction’s error over its probability of being labelled: a difference estimator (Särndal et "
            "al., 1992), which does not rely on the classifier being right. The predictions also used the "
            "model’s other variables. Accounts whose group cannot be told were excluded."
        )
    estimation += [
        f"Standard errors are of the sandwich form. {design.variance_method}",
        "The variance of the label sample was added to it." * bool(result.variables),
        f"The {format_level(result.level)}s and p-values use Student’s t, and hold for one term at a time. "
        "An average marginal effect is the population mean of the change in the fitted response, per unit "
        "of a numeric term or from the reference to a category.",
    ]
    sampling = [f"We studied {format_population(result)}.", *design.describe_sampling()]
    settings = [("Formula", isolate_text(result.formula)), ("Family", result.family), *design.list_settings()]
    return build_methods_section([" ".join(filter(None, each)) for each in (sampling, estimation)], settings)
