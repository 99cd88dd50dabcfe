"""A regression, and a comparison of two studies, as tables in the terminal."""

import math
from collections.abc import Iterator

from adjustedwalk.estimation.results import Estimate
lazy from adjustedwalk.estimation.inference.comparison import StudyComparison
lazy from adjustedwalk.estimation.regression.results import Regression, TermEstimate

from .estimates import find_complements, show_sample
from .formatting import (
    format_group,
    format_interval,
    format_level,
    format_number,
    format_quantity,
    format_terminal_point,
)
from .terminal import show_line, show_table

MODEL_NAMES = {"gaussian": "Linear", "binomial": "Logistic", "poisson": "Poisson"}
RATIO_NAMES = {"binomial": "odds ratio", "poisson": "rate ratio"}


def show_regression(result: Regression) -> None:
    show_line(f"{MODEL_NAMES[result.family]} regression: {result.formula}")
    show_line(f"Response: {result.response}.")
    if result.references:
        show_line(
            f"Reference categories: {', '.join(map('{0[0]}[{0[1]}]'.format, result.references.items()))}."
        )
    ratio_name, effects = RATIO_NAMES.get(result.family), list_distinct_effects(result)
    for title, terms, ratio_header in (
        ("coefficient", result.list_terms(), [ratio_name] if ratio_name else []),
        ("average marginal effect", effects, []),
    ):
        if terms:
            show_line()
            show_table(
                [title, "estimate", "se", format_level(result.level), "p", *ratio_header, "labels"],
                (_format_term(each, with_ratio=bool(ratio_header)) for each in terms),
            )
    show_line()
    if effects:
        show_line("A marginal effect is the mean change in the response, per unit or against the reference.")
    show_line("labels: their share of the variance.")
    show_line()
    show_sample(result)


def list_distinct_effects(result: Regression) -> list[TermEstimate]:
    """Return the average marginal effects, or none if they repeat the coefficients of a linear model."""
    effects, values = (
        result.list_terms("marginal_effect"),
        {each.term: each.value for each in result.list_terms()},
    )
    is_repeated = (
        math.isclose(each.value or 0, values.get(each.term) or 0, rel_tol=1e-6) for each in effects
    )
    return [] if result.family == "gaussian" and all(is_repeated) else effects


def show_comparison(result: StudyComparison, *, all_rows: bool) -> None:
    """Print the differences. Without `all_rows`, the complements of two groups are omitted."""
    omitted = [] if all_rows or "groups" not in result.details else find_complements(result.first)
    omitted_effects = []
    if isinstance(first := result.first, Regression) and not list_distinct_effects(first):
        omitted_effects = first.list_terms("marginal_effect")
    header = ["", *result.names, "difference", "se", format_level(result.level)]
    show_table(header, _format_differences(result, [*omitted, *omitted_effects]))
    show_line()
    if omitted:
        show_line(f"--all-rows adds the rows of {omitted[0].group!r} that are complements of those above.")
    show_line(f"Each difference is {result.names[0]} minus {result.names[1]}.")
    for name, each in zip(result.names, (result.first, result.second), strict=True):
        show_line()
        show_line(f"{name}:")
        show_sample(each)


def format_p_value(p_value: float | None) -> str:
    return "" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def compute_ratio(coefficient: float | None) -> float | None:
    """Return the odds or rate ratio, or None if it overflows."""
    return math.exp(coefficient) if coefficient is not None and coefficient < 700 else None


def _format_precision(estimate: Estimate) -> list[str]:
    """Return the value, standard error and interval. A coefficient per day or follower can be tiny."""
    if estimate.se and estimate.se < 0.001 and isinstance(estimate, TermEstimate):
        return [f"{estimate.value:.3g}", f"{estimate.se:.3g}", f"{estimate.low:.3g} to {estimate.high:.3g}"]
    return [format_terminal_point(estimate), format_number(estimate.se), format_interval(estimate)]


def _format_term(term: TermEstimate, *, with_ratio: bool) -> list[str]:
    ratio = "" if term.term == "Intercept" else format_number(compute_ratio(term.value))
    return [
        term.term,
        *_format_precision(term),
        format_p_value(term.p_value),
        *[ratio] * with_ratio,
        f"{term.label_variance:.0%}" if term.label_variance else "",
    ]


def _format_row_name(estimate: Estimate) -> str:
    return estimate.term if isinstance(estimate, TermEstimate) else format_group(estimate)


def _format_differences(result: StudyComparison, omitted: list[Estimate]) -> Iterator[list[str]]:
    for title, section in result.group_by(format_quantity).items():
        rows = [row for row in section if row[1] not in omitted]
        if rows and _format_row_name(rows[0][1]):
            yield [title]
        for difference, first, second in rows:
            name = f"  {row_name}" if (row_name := _format_row_name(first)) else title
            yield [
                name,
                *(_format_precision(each)[0] for each in (first, second)),
                *_format_precision(difference),
            ]
