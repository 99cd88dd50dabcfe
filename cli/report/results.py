"""The sections of a study's report that contain its estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product

from adjustedwalk.crawler.services.report_data import GroupResults, ReportData
from adjustedwalk.estimation.results import MAIN_QUANTITIES, Estimate, Estimates

from ..formatting import (
    APPROXIMATE_MARK,
    MISSING_VALUE,
    NO_INTERVAL,
    capitalize_first,
    count_significant_decimals,
    format_cutoff,
    format_level,
    format_name,
    format_percent,
    format_point,
    format_quantity,
    format_range,
    format_value,
    has_interval,
    is_proportion,
    isolate_text,
)
from ..plots.curves import plot_degrees, plot_visibility
from ..plots.intervals import estimates_plot
from ..plots.matrices import Cell, Matrix
from .document import Block, FigureBlock, Paragraph, Section, Table

_MAX_PLOTTED_GROUPS = 12


def get_plotted_groups(groups: GroupResults) -> list[str]:
    return groups.names[:_MAX_PLOTTED_GROUPS]


def format_omitted_groups(groups: GroupResults) -> str:
    """Return the sentence for a plot that omits groups, or an empty string."""
    if len(groups.names) <= _MAX_PLOTTED_GROUPS:
        return ""
    return f" Only the {_MAX_PLOTTED_GROUPS} largest of the {len(groups.names)} groups are shown."


def format_withheld_note(estimates: Sequence[Estimate]) -> str:
    """Return the sentences that explain the marks for withheld values and intervals, if any occurs."""
    values = [estimate.value for estimate in estimates if not has_interval(estimate)]
    dash = f"A dash ({MISSING_VALUE}) marks a number that the data cannot support. "
    tilde = (
        f"A value marked {APPROXIMATE_MARK} has no interval: it is rounded, and may be far from the truth. "
    )
    return dash * (None in values) + tilde * any(value is not None for value in values)


def select_main_estimates(groups: GroupResults, names: Sequence[str]) -> list[Estimate]:
    return [
        estimate
        for quantity in MAIN_QUANTITIES
        for cutoff in (groups.estimates.list_cutoffs() if quantity == "visibility" else [None])
        for estimate in groups.estimates.select(quantity, names, at=cutoff)
    ]


def build_estimates_section(groups: GroupResults) -> Section:
    result = groups.estimates
    interval = format_level(result.level)
    caption = "Estimates, corrected and uncorrected" if groups.uncorrected else "Estimates"
    note = (
        "Uncorrected estimates put each sampled account in the group that the classifier finds most likely. "
        "Their intervals ignore its errors."
    ) * bool(groups.uncorrected or groups.method == "uncorrected")
    blocks: list[Block] = [
        Paragraph(
            "A group’s share is its fraction of all accounts, and its visibility its fraction of the top of "
            "the ranking. Its in-group share is the fraction of its members’ ties that lead to other "
            "members. Homophily compares that with its share: 1 if all its ties stay within it, 0 if ties "
            "ignore groups, and −1 if none stays."
        ),
        FigureBlock(
            "estimates",
            f"{caption}, with {interval}s",
            estimates_plot(result, groups.uncorrected, groups=get_plotted_groups(groups)),
            note + format_omitted_groups(groups),
        ),
        build_estimates_table(caption, select_main_estimates(groups, groups.names), result.level, groups),
    ]
    if cannot_tell := result.select("cannot_tell"):
        blocks += [
            Paragraph(
                "The estimates above are among the accounts whose group can be told. A group’s share of "
                "everyone depends on the rest, and lies within these bounds whether none or all of them "
                "belong to it."
            ),
            Table(
                "Shares of everyone, with those whose group cannot be told",
                ["Group", "At least", "At most"],
                [
                    [
                        isolate_text(bounds.group),
                        format_percent(bounds.low, 1),
                        format_percent(bounds.high, 1),
                    ]
                    for bounds in (*result.select("share_bounds", groups.names), *cannot_tell)
                ],
                f"The bounds include the {interval}s.",
            ),
        ]
    return Section("Estimates", blocks)


def _select_tie_shares(result: Estimates, names: Sequence[str]) -> dict[tuple[str, str], Estimate]:
    """Return the tie share of each pair of `names`, with the pair in the order of `names`."""
    by_pair = {frozenset((tie.group, tie.other)): tie for tie in result.select("tie_share")}
    withheld = Estimate(quantity="tie_share", method="", value=None)
    return {
        (first, second): replace(by_pair.get(frozenset((first, second)), withheld), group=first, other=second)
        for first, second in combinations_with_replacement(names, 2)
    }


def _build_cells(shares: dict[tuple[str, str], Estimate]) -> dict[tuple[str, str], Cell]:
    max_share = max(share.value or 0 for share in shares.values()) or 1

    def build_cell(share: Estimate) -> Cell:
        if not has_interval(share):
            return Cell(format_point(share), "" if share.value is None else NO_INTERVAL)
        interval = "–".join(format_percent(limit, 1)[:-1] for limit in (share.low, share.high))
        return Cell(format_point(share, 1), interval, (share.value or 0) / max_share)

    return {pair: build_cell(share) for pair, share in shares.items()}


def _build_follow_blocks(groups: GroupResults) -> Iterator[Block]:
    result, names = groups.estimates, get_plotted_groups(groups)
    if not result.select("follow_share"):
        return
    shares = {pair: result.get("follow_share", *pair) for pair in product(names, names)}
    cell_by_pair = _build_cells(shares)
    cells = [[cell_by_pair[row, column] for column in names] for row in names]
    yield FigureBlock(
        "follows",
        "Share of all follows from each group to each group",
        Matrix("Share of all follows", names, cells, "Follower", "Followed"),
        f"A follow counts whether or not it is returned. {format_withheld_note(list(shares.values()))}"
        + format_omitted_groups(groups).lstrip(),
    )
    margins = [
        *result.select("follows_given", groups.names),
        *result.select("follows_received", groups.names),
    ]
    yield build_estimates_table("Each group’s share of follows given and received", margins, result.level)


def build_mixing_section(groups: GroupResults) -> Section:
    names = get_plotted_groups(groups)
    ties = _select_tie_shares(groups.estimates, names)
    cell_by_pair = _build_cells(ties)
    cells = [[cell_by_pair.get((column, row)) for column in names] for row in names]
    matrix = Matrix("Share of all ties", names, cells)
    intervals = (
        f"Small numbers are {format_level(groups.estimates.level)}s."
        if matrix.shows_notes
        else "Intervals are in the appendix."
    )
    note = (
        f"Each tie counts once, so the diagonal holds the ties within groups. "
        f"{format_withheld_note(list(ties.values()))}{intervals}{format_omitted_groups(groups)}"
    )
    figure = FigureBlock("mixing", "Share of all ties that join each pair of groups", matrix, note)
    return Section("Mixing", [figure, *_build_follow_blocks(groups)])


def build_visibility_section(groups: GroupResults) -> Section:
    result = groups.estimates
    if not (visibility := result.select("visibility")):
        return Section("Visibility", [])
    figure = FigureBlock(
        "visibility",
        f"Each group’s share of the top accounts by {isolate_text(visibility[0].column)}, at each cut-off",
        plot_visibility(groups.across_cutoffs, get_plotted_groups(groups)),
        "A curve above the dashed line suggests that the group is over-represented. Bands are "
        f"{format_level(result.level)}s; the dashed line is an estimate too. Each panel has its own "
        f"scale.{format_omitted_groups(groups)}",
    )
    differences = [
        estimate
        for cutoff in result.list_cutoffs()
        for estimate in result.select("overrepresentation", groups.names, at=cutoff)
    ]
    table = build_estimates_table(
        f"Share of {format_cutoff(*visibility)}, minus share of all", differences, result.level
    )
    note = (
        "In percentage points. The two estimates are correlated, so their difference can be clear even where "
        "their own intervals overlap."
    )
    return Section("Visibility", [figure, replace(table, note=f"{note} {table.note}")])


def build_degrees_section(data: ReportData) -> Section:
    descriptives = data.descriptives
    groups = data.groups if data.groups and data.groups.method == "design" else None
    blocks: list[Block] = []
    if plot := plot_degrees(descriptives, get_plotted_groups(groups) if groups else []):
        column = next((estimate.column for estimate in descriptives.select("degree_at_least")), "degree")
        note = (
            "An account’s degree is its number of ties. The distribution is weighted to represent the "
            "population, and drawn on logarithmic axes. Bands and lines are "
            f"{format_level(descriptives.level)}s."
        ) + (format_omitted_groups(groups) if groups else "")
        blocks.append(FigureBlock("degrees", f"Distribution of {isolate_text(column)}", plot, note))
    names = [None, *(groups.names if groups else [])]
    # Only the group estimates are calibrated to known means.
    sizes = (groups.estimates if groups else descriptives).select("size", names)
    estimates = [*sizes, *descriptives.select("mean_degree", names)]
    blocks.append(build_estimates_table("Numbers of accounts, and their ties", estimates, descriptives.level))
    return Section("Size and degrees", blocks)


def build_appendix_section(data: ReportData) -> Section:
    """Return the tables behind the plots."""
    level, blocks = data.descriptives.level, []
    if groups := data.groups:
        ties = _select_tie_shares(groups.estimates, groups.names)
        blocks.append(build_estimates_table("Tie shares", list(ties.values()), level, groups))
        if follows := groups.estimates.select("follow_share"):
            blocks.append(build_estimates_table("Follow shares", follows, level))
        visibility = [
            estimate
            for cutoff in groups.across_cutoffs.list_cutoffs()
            for estimate in groups.across_cutoffs.select("visibility", groups.names, at=cutoff)
        ]
        blocks.append(build_estimates_table("Visibility at each cut-off", visibility, level))
    if tail := [
        estimate for estimate in data.descriptives.select("degree_at_least") if estimate.group is None
    ]:
        rows = []
        for estimate in tail:
            decimals = min(max(count_significant_decimals(estimate), 1), 4)
            threshold = f"{float(estimate.at or 0):,.0f}"
            rows.append([threshold, format_point(estimate, decimals), format_range(estimate, decimals)])
        column = str(tail[0].column)
        header = [f"{capitalize_first(column)} at least", "Share of accounts", format_level(level)]
        blocks.append(
            Table(f"Distribution of {isolate_text(column)}", header, rows, format_withheld_note(tail))
        )
    return Section("Appendix", blocks)


def build_estimates_table(
    caption: str, estimates: Sequence[Estimate], level: float, groups: GroupResults | None = None
) -> Table:
    """With `groups`, the table also has the uncorrected values and the components of the variance."""
    uncorrected = groups.uncorrected if groups else None
    shows_variance = groups is not None and groups.method != "uncorrected"
    header = [
        "Group",
        "Estimate",
        format_level(level),
        *["Uncorrected"] * bool(uncorrected),
        "Standard error",
    ]
    note = format_withheld_note(estimates)
    if shows_variance:
        header += ["Effective size", "Variance from labels"]
        note += (
            "The effective size is that of an equally precise simple random sample. "
            "The variance that does not come from the labels comes from sampling the accounts."
        )
    return Table(caption, header, list(_format_rows(estimates, uncorrected, shows_variance)), note)


def _format_rows(
    estimates: Sequence[Estimate], uncorrected: Estimates | None, shows_variance: bool
) -> Iterator[list[str]]:
    sections: dict[str, list[Estimate]] = {}
    for estimate in estimates:
        template = "follows from {} to" if estimate.quantity == "follow_share" else "ties between {} and"
        is_pair = estimate.other is not None
        heading = template.format(format_name(estimate.group)) if is_pair else format_quantity(estimate)
        sections.setdefault(heading, []).append(estimate)
    for heading, section in sections.items():
        if len(sections) > 1:
            yield [capitalize_first(heading)]
        for estimate in section:
            # Rows with intervals share their decimals, so that a column aligns.
            is_aligned = has_interval(estimate) and (
                is_proportion(estimate) or estimate.quantity == "mean_degree"
            )
            decimals = 1 if is_aligned else count_significant_decimals(estimate)
            row = [
                isolate_text(estimate.other or estimate.group or "Everyone"),
                format_point(estimate, decimals),
                format_range(estimate, decimals).replace("%", "", 1),
            ]
            if uncorrected:
                row.append(format_value(estimate, uncorrected.get_counterpart(estimate).value, decimals))
            row.append(format_value(estimate, estimate.se, decimals))
            if shows_variance:
                row.append("" if estimate.effective_size is None else f"{estimate.effective_size:,.0f}")
                row.append("" if estimate.label_variance is None else format_percent(estimate.label_variance))
            yield row
