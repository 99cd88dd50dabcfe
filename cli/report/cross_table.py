"""The findings, section and methods of a study's report for `by` and `weight_by`."""

from collections.abc import Iterator

from adjustedwalk.crawler.services.report_data import GroupResults
from adjustedwalk.estimation.results import Estimates

from ..estimates import format_independence_test
from ..findings import Finding
from ..formatting import format_estimate, format_level, format_name, isolate_text, join_phrases
from ..plots.intervals import IntervalPanel, plot_intervals
from .document import Block, FigureBlock, Paragraph, Section
from .results import build_estimates_table, format_omitted_groups, get_plotted_groups


def list_cross_table_findings(groups: GroupResults, table: Estimates) -> Iterator[Finding]:
    by, weight_by = table.details["by"], table.details["weight_by"]
    if weight_by:
        shares = [
            each for each in table.select("share") if each.at is None and each.group in groups.names[:6]
        ]
        phrases = [f"{format_name(each.group)} {format_estimate(each)}" for each in shares]
        yield Finding(f"The groups’ shares of all {format_name(weight_by)} are: {join_phrases(phrases)}.")
    if by and (test := table.details["independence"]):
        is_significant = test["p_value"] < 1 - table.level
        opening = "The groups’ shares" if is_significant else "The data leave open whether the groups’ shares"
        opening += f" of {format_name(weight_by)}" if weight_by else ""
        yield Finding(
            f"{opening} differ by {format_name(by)}.",
            f"The test of independence gives {format_independence_test(test)}.",
        )


def build_cross_table_section(groups: GroupResults, table: Estimates) -> Section:
    by, weight_by, level = table.details["by"], table.details["weight_by"], table.level
    unit = f"all {isolate_text(weight_by)}" if weight_by else "accounts"
    caption = f"Each group’s share of {unit}" + (f", by {isolate_text(by)}" if by else "")
    shares, names = table.select("share"), get_plotted_groups(groups)
    overall = {each.group: each for each in shares if each.at is None}
    if by:
        rows = {
            name: [each for each in shares if each.group == name and each.at is not None] for name in names
        }
        panels = [
            IntervalPanel(name, [str(x.at) for x in each], {"Corrected": each}, True, overall[name].value)
            for name, each in rows.items()
        ]
    else:
        panels = [
            IntervalPanel(f"Share of {weight_by}", names, {"Corrected": [overall[x] for x in names]}, True, 0)
        ]
    note = "The vertical line is the group’s overall share." * bool(by) + format_omitted_groups(groups)
    blocks: list[Block] = [
        FigureBlock("subgroups", f"{caption}, with {format_level(level)}s", plot_intervals(panels), note),
        build_estimates_table(caption, shares, level),
    ]
    if by:
        blocks += [
            build_estimates_table(title, table.select(quantity), level)
            for quantity, title in (
                ("category_share", f"Each category’s share of {unit}, overall and within each group"),
                ("cell_share", f"Joint shares of {unit}"),
            )
        ]
    if test := table.details["independence"]:
        blocks.append(Paragraph(f"Rao–Scott test of independence: {format_independence_test(test)}."))
    return Section("Subgroups" if by else "Shares of activity", blocks)


def describe_cross_table(table: Estimates) -> Iterator[str]:
    """Yield the sentences for the methods section."""
    if by := table.details["by"]:
        yield (
            f"Shares by {format_name(by)} exclude the accounts without a value. Independence was tested by "
            "Pearson’s statistic with Rao and Scott’s second-order correction."
        )
    if weight_by := table.details["weight_by"]:
        yield (
            f"For shares of {format_name(weight_by)}, each account was also weighted by that count, and the "
            "variance is at least that predicted for the unlabelled accounts’ errors."
        )
