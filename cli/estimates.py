"""A study's estimates in the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import Estimate, Estimates, IndependenceTest

from .findings import describe_groups, format_notice
from .formatting import (
    ASCII_APPROXIMATE_MARK,
    format_coverage,
    format_exclusion,
    format_group,
    format_interval,
    format_level,
    format_number,
    format_quantity,
    format_terminal_point,
    has_interval,
    render_text,
)
from .terminal import show_line, show_table

_COMPLEMENTARY_QUANTITIES = (
    "share",
    "visibility",
    "overrepresentation",
    "follows_given",
    "follows_received",
    "rds_i_share",
    "rds_ii_share",
)
_COLUMN_LEGENDS = {
    "eff. n": "the size of an equally precise simple random sample",
    "labels": "their share of the variance",
}
"""The last columns, which are omitted where they would be empty."""


def show_findings(result: Estimates, simultaneous: Estimates) -> None:
    """Print the headline of each finding. The arguments are those of `describe_groups`."""
    if notice := format_notice(result.warnings, result.details["method"]):
        show_line(notice)
    for finding in describe_groups(result, simultaneous):
        show_line(render_text(finding.headline))
    show_line()


def show_estimates(result: Estimates, *, all_rows: bool = True) -> None:
    """Print the table of estimates and the population. Without `all_rows`, complements are omitted."""
    complements = [] if all_rows else find_complements(result)
    estimates = [estimate for estimate in result if estimate not in complements]
    if not all_rows and any(warning.code == "ties_not_labelled" for warning in result.warnings):
        estimates = [each for each in estimates if each.value is not None or has_interval(each)]
    header = ["", "estimate", "se", format_level(result.level), *_COLUMN_LEGENDS]
    rows = list(_format_rows(estimates))
    while header[-1] in _COLUMN_LEGENDS and not any(any(row[len(header) - 1 :]) for row in rows):
        header.pop()
        rows = [row[: len(header)] for row in rows]
    show_table(header, rows)
    show_line()
    if legends := [f"{name}: {text}." for name, text in _COLUMN_LEGENDS.items() if name in header]:
        show_line(" ".join(legends))
    if any(estimate.value is not None and not has_interval(estimate) for estimate in estimates):
        show_line(
            f"{ASCII_APPROXIMATE_MARK}: a rounded value without an interval, which may be far from the truth."
        )
    if complements:
        show_line(
            f"--all-rows adds the rows of {complements[0].group!r} that are complements of those above."
        )
    show_line()
    show_sample(result)


def show_cross_table(result: Estimates, *, all_rows: bool) -> None:
    """Print the shares by category and the test. `all_rows` adds the joint shares and the other margin."""
    details = result.details
    if weight_by := details["weight_by"]:
        show_line(f"Shares are of the total of {weight_by}, not of accounts.")
    if test := details["independence"]:
        variables = f"{details['variable']} and {details['by']}"
        show_line(f"Independence of {variables} (Rao-Scott): {format_independence_test(test)}.")
    show_line()
    if all_rows or not details["by"]:
        show_estimates(result, all_rows=all_rows)
        return
    complements = find_complements(result)
    shown = (each for each in result if each.group is None or each.quantity.startswith("share"))
    show_estimates(replace(result, estimates=tuple(each for each in shown if each not in complements)))
    omitted = f"the shares of {complements[0].group!r}, " if complements else ""
    show_line(
        f"--all-rows adds {omitted}the joint shares, and each group's distribution over the categories."
    )


def format_independence_test(test: IndependenceTest) -> str:
    p_value = "< 0.001" if test["p_value"] < 0.001 else f"= {test['p_value']:.3f}"
    return (
        f"F({test['numerator_df']:.1f}, {test['denominator_df']:.0f}) = {test['statistic']:.2f}, p {p_value}"
    )


def find_complements(result: Estimates) -> list[Estimate]:
    """Return the rows of the larger of two groups that follow from the rows of the smaller."""
    if len(groups := result.sort_groups()) != 2:
        return []
    return [
        estimate
        for estimate in result
        if estimate.quantity in _COMPLEMENTARY_QUANTITIES and estimate.group == groups[0]
        if result.select(estimate.quantity, groups[1:], at=estimate.at)[0].value is not None
    ]


def _format_rows(estimates: Sequence[Estimate]) -> Iterator[list[str]]:
    sections: dict[str, list[Estimate]] = {}
    for estimate in estimates:
        sections.setdefault(format_quantity(estimate), []).append(estimate)
    for name, section in sections.items():
        yield [name, *_format_cells(section.pop(0))] if section[0].group is None else [name]
        yield from ([f"  {format_group(estimate)}", *_format_cells(estimate)] for estimate in section)


def _format_cells(estimate: Estimate) -> list[str]:
    return [
        format_terminal_point(estimate),
        format_number(estimate.se),
        format_interval(estimate),
        "" if estimate.effective_size is None else f"{estimate.effective_size:,.0f}",
        f"{estimate.label_variance:.0%}" if estimate.label_variance else "",
    ]


def show_sample(result: Estimates) -> None:
    details = result.details
    show_line(f"Population: {result.population}.")
    if coverage := details.get("coverage"):
        show_line(format_coverage(coverage))
    for exclusion in details["left_out"]:
        counts = format_exclusion(exclusion["description"], exclusion["accounts"], exclusion["refused_moves"])
        show_line(f"Left out, {counts}.")
    labels = (
        f" and {details['labels']:,} labels, by the {details['method']} method" if "labels" in details else ""
    )
    show_line(f"From {details['crawl']['accounts']:,} accounts{labels}.")
    for each in details.get("label_errors", ()):
        show_line(
            f"Corrected for the errors of {each['labeller']}: {each['rate']:.1%} (se {each['se']:.1%}), "
            f"from {each['shared_answers']:,} answers on shared accounts."
        )
    if "r_hat" in (diagnostics := details["diagnostics"]):
        show_line(
            f"Walk: {diagnostics['steps']:,} steps after the burn-in, effective size "
            f"{diagnostics['effective_steps']:,.0f}, design effect {diagnostics['design_effect']:.1f}, "
            f"R-hat {format_number(diagnostics['r_hat'])}."
        )
    elif "seeds" in diagnostics:
        show_line(
            f"Respondent-driven sample: {format_count(diagnostics['seeds'], 'seed')}, "
            f"{format_count(diagnostics['waves'], 'wave')}, {diagnostics['estimator']} weights."
        )
    elif "windows" in diagnostics:
        show_line(
            f"Uniform sample: {diagnostics['sampled_accounts']:,} accounts, {diagnostics['lists']:,} lists "
            f"and {diagnostics['ties']:,} ties."
        )
