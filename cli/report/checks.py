"""The sections of a study's report on the classifier's quality and on the gain from more data."""

from collections.abc import Iterator

from adjustedwalk.crawler.services.report_data import GroupResults
from adjustedwalk.estimation.classification.quality import ClassifierQuality
from adjustedwalk.estimation.groups.planning import LABEL_COST, Plan
from adjustedwalk.estimation.messages import format_count

from ..formatting import (
    capitalize_first,
    format_fixed,
    format_name,
    format_percent,
    format_short_name,
    format_value,
    is_proportion,
    isolate_text,
    join_phrases,
)
from ..plots.curves import plot_calibration
from ..plots.matrices import Cell, Matrix
from .document import Block, FigureBlock, Paragraph, Section, Table
from .results import format_omitted_groups, get_plotted_groups


def build_classifier_section(groups: GroupResults) -> Section:
    if groups.quality is None:
        text = "No account has both a label and a score, so the classifier cannot be checked."
        return Section("Classifier", [Paragraph(text)])
    return Section("Classifier", list(_build_quality_blocks(groups.quality, groups)))


def _build_quality_blocks(quality: ClassifierQuality, groups: GroupResults) -> Iterator[Block]:
    label_count, plotted = sum(map(sum, quality.counts)), get_plotted_groups(groups)
    consequence = " The labels correct its errors, so a weak classifier chiefly means wider intervals."
    yield Paragraph(
        f"Judged by {format_count(label_count, 'label')}, the classifier finds the right group for about "
        f"{format_percent(quality.accuracy)} of the accounts." + consequence * (groups.method == "design")
    )
    index_by_group = {name: quality.groups.index(name) for name in groups.names}

    def build_cell(actual: str, predicted: str) -> Cell:
        rate, count = (
            table[index_by_group[actual]][index_by_group[predicted]]
            for table in (quality.confusion, quality.counts)
        )
        return Cell(format_percent(rate), f"n = {count:,}", rate or 0)

    cells = [[build_cell(actual, predicted) for predicted in plotted] for actual in plotted]
    yield FigureBlock(
        "confusion",
        "Where the classifier puts the accounts of each group",
        Matrix("Confusion matrix", plotted, cells, "Labelled as", "Classified as"),
        "Rates are weighted to represent the population, so they differ from the plain counts of labels, "
        f"n. The diagonal is each group’s recall.{format_omitted_groups(groups)}",
    )
    yield Table(
        "Labels, recall and precision",
        ["Group", "Labels", "Recall", "Precision"],
        [
            [
                isolate_text(name),
                f"{sum(quality.counts[index]):,}",
                format_percent(quality.recall[index]),
                format_percent(quality.precision[index]),
            ]
            for name, index in index_by_group.items()
        ],
        "Recall is the fraction of a group that the classifier finds. Precision is the fraction of its "
        "predictions that are right.",
    )
    yield FigureBlock(
        "calibration",
        "Calibration: how often accounts with a given score belong to the group",
        plot_calibration(quality, plotted),
        "A dot’s area follows its number of labels, and small dots vary by "
        f"chance.{format_omitted_groups(groups)}",
    )


def build_planning_section(groups: GroupResults) -> Section:
    # An imported sample has no request count.
    plans, unit = groups.plans, "requests" if groups.estimates.details["crawl"]["requests"] else "accounts"
    if not plans:
        return Section(
            "More data", [Paragraph("No estimate has a margin of error that more data could halve.")]
        )
    quantities_by_resource = {
        resource: [format_short_name(plan.limiting) for plan in plans if plan.buys_more == key]
        for key, resource in (("requests", unit), ("labels", "labels"))
    }
    advice = ", and ".join(
        f"more {resource} do more for {join_phrases(names)}"
        for resource, names in quantities_by_resource.items()
        if names
    )
    first, widest = plans[0], plans[0].limiting
    text = (
        f"The widest margin of error for a {format_short_name(widest)} is "
        f"{_format_margin(first, first.margin)}, that of {format_name(widest.group)}. If a label costs as "
        f"much as {LABEL_COST:g} {unit}, {advice}."
    )
    table = Table(
        "Margins of error with more data, for the least certain group",
        [
            "Quantity",
            "Now",
            f"Twice the {unit}",
            "Twice the labels",
            f"To halve it: more {unit}",
            "and more labels",
        ],
        [
            [
                capitalize_first(format_short_name(plan.limiting)),
                *(
                    _format_margin(plan, margin)
                    for margin in (
                        plan.margin,
                        plan.margin_with_double_requests,
                        plan.margin_with_double_labels,
                    )
                ),
                *(f"{float(f'{count:.2g}'):,.0f}" for count in (plan.more_requests, plan.more_labels)),
            ]
            for plan in plans
        ],
        "A margin is half the width of an interval, in percentage points except for homophily. These are "
        "projections from the present variance. The further labels are to be drawn from the enlarged sample.",
    )
    return Section("More data", [Paragraph(text), table])


def _format_margin(plan: Plan, margin: float) -> str:
    return "±" + (
        format_value(plan.limiting, margin, 1) if is_proportion(plan.limiting) else format_fixed(margin, 2)
    )
