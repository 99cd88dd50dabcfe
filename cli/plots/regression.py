"""Coefficients, marginal effects and differences between studies, with their intervals."""

import re

from adjustedwalk.estimation.inference.comparison import StudyComparison
from adjustedwalk.estimation.regression.results import Regression, TermEstimate

from ..formatting import capitalize_first, format_group, format_quantity, is_proportion
from .intervals import IntervalPanel, plot_intervals
from .plot import Plot

MAX_PANELS, MAX_ROWS = 12, 25
_COEFFICIENT_UNITS = {"binomial": "Change in log odds", "poisson": "Change in log rate"}
_UNPLOTTED_QUANTITIES = ("tie_share", "follow_share", "overrepresentation", "size", "degree_at_least")


def regression_plot(result: Regression, quantity: str = "coefficient") -> Plot:
    """Plot the coefficients or, with "marginal_effect", the average marginal effects.

    Each term of the formula has its own axis, because their units differ. The intercept is omitted.
    """
    terms = result.list_terms(quantity) or result.list_terms()
    panels: dict[str, list[TermEstimate]] = {}
    for each in [term for term in terms if term.term != "Intercept"] or terms:
        panels.setdefault(re.sub(r"\[.*?\](?=:|$)", "", each.term), []).append(each)
    unit = f"Change in {result.response}"
    unit = _COEFFICIENT_UNITS.get(result.family, unit) if terms[0].quantity == "coefficient" else unit
    return plot_intervals(
        [
            IntervalPanel(
                title,
                [
                    ", ".join(re.findall(r"\[(.*?)\](?=:|$)", each.term)) or "per unit"
                    for each in rows[:MAX_ROWS]
                ],
                {"Corrected": rows[:MAX_ROWS]},
                reference=0,
                unit=unit,
            )
            for title, rows in list(panels.items())[:MAX_PANELS]
        ]
    )


def comparison_plot(result: StudyComparison) -> Plot:
    """Plot the differences between two studies: shares, visibility, homophily, means or coefficients."""
    sections = result.group_by(lambda each: getattr(each, "term", None) or format_quantity(each))
    panels = []
    for title, section in sections.items():
        rows = [row for row in section if row[1].quantity != "marginal_effect"][:MAX_ROWS]
        if rows and rows[0][1].quantity not in _UNPLOTTED_QUANTITIES:
            is_percent = is_proportion(rows[0][1])
            panels.append(
                IntervalPanel(
                    title
                    if isinstance(rows[0][1], TermEstimate)
                    else capitalize_first(title.partition(" by ")[0]),
                    [
                        first.quantity if isinstance(first, TermEstimate) else format_group(first) or "all"
                        for _, first, _ in rows
                    ],
                    {"Corrected": [row[0] for row in rows]},
                    is_percent,
                    0,
                    "First minus second" + ", in points" * is_percent,
                )
            )
    return plot_intervals(panels[:MAX_PANELS])
