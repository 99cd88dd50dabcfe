"""Estimates with their intervals, one row for each group, model or domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.results import MAIN_QUANTITIES, Estimate, Estimates

from ..formatting import NO_INTERVAL, format_quantity, has_interval
from .plot import Plot, measure_text_width, shorten_names
from .style import COLORS, GRID_COLOR, MUTED_COLOR, TEXT_COLOR

_UNITS = {
    "share": "Of all accounts",
    "visibility": "Of the {}",
    "ingroup_share": "Of the group’s ties",
    "homophily": "Coleman’s index",
}
_MAX_TICK_NAME_WIDTH = 16
"""Longer names are drawn above their rows instead of as tick labels."""
_MARKER_STYLES: dict[str, dict[str, Any]] = {
    "Corrected": {"color": COLORS[0], "marker": "o", "markersize": 6, "linewidth": 2},
    "Uncorrected": {"color": COLORS[1], "marker": "D", "markersize": 4.5, "linewidth": 1, "mfc": "white"},
    "Truth": {"color": TEXT_COLOR, "marker": "|", "markersize": 22, "markeredgewidth": 1.5, "linewidth": 0},
}
NO_INTERVAL_STYLE: dict[str, Any] = {
    "color": MUTED_COLOR,
    "marker": "x",
    "markersize": 6,
    "linestyle": ":",
    "linewidth": 1,
}


@dataclass(frozen=True)
class IntervalPanel:
    """One panel: for each series, an estimate or None by row."""

    title: str
    names: Sequence[str]
    series: Mapping[str, Sequence[Estimate | None]]
    percent: bool = False
    reference: float | None = None
    """The position of a vertical line, which the axis always includes."""
    unit: str = ""


def estimates_plot(
    estimates: Estimates,
    uncorrected: Estimates | None = None,
    *,
    truth: Estimates | None = None,
    groups: Sequence[str] | None = None,
) -> Plot:
    """Plot shares, visibility at each cut-off, in-group shares and homophily, with their intervals.

    Args:
        estimates: The result of `Study.estimate`.
        uncorrected: The result of the uncorrected method, for comparison.
        truth: The result of `true_values`, for comparison.
        groups: The groups to plot. The default is all of them.

    Raises:
        InputError: If `groups` names a group that `estimates` lacks.
    """
    main_series = "Uncorrected" if estimates.details["method"] == "uncorrected" else "Corrected"
    results = {main_series: estimates} | {
        kind: result for kind, result in (("Uncorrected", uncorrected), ("Truth", truth)) if result
    }
    names = groups or estimates.details["groups"]
    if unknown := [name for name in names if name not in estimates.details["groups"]]:
        message = f"`groups` names {unknown[0]!r}; expected one of {', '.join(estimates.details['groups'])}."
        raise InputError(message, code="unknown_group", parameter="groups", value=unknown[0])
    panels = []
    for quantity in MAIN_QUANTITIES:
        for cutoff in estimates.list_cutoffs() if quantity == "visibility" else [None]:
            series = {kind: result.select(quantity, names, at=cutoff) for kind, result in results.items()}
            panels.append(create_quantity_panel(names, series))
    return plot_intervals(panels)


def create_quantity_panel(names: Sequence[str], series: Mapping[str, Sequence[Estimate]]) -> IntervalPanel:
    """Return the panel of one of MAIN_QUANTITIES, titled after the first estimate of `series`."""
    first = next(iter(series.values()))[0]
    title, _, detail = format_quantity(first).partition(", ")
    unit = _UNITS[first.quantity].format(detail)
    return IntervalPanel(title.capitalize(), names, series, first.quantity != "homophily", 0, unit)


def plot_intervals(panels: Sequence[IntervalPanel]) -> Plot:
    kinds = [kind for kind in _MARKER_STYLES if any(kind in rows.series for rows in panels)]
    marks = [Line2D([], [], label=kind, **_get_legend_style(kind)) for kind in kinds]
    marks = marks if kinds != ["Corrected"] else []
    plotted = (
        estimate
        for rows in panels
        for kind, series in rows.series.items()
        if kind != "Truth"
        for estimate in series
    )
    if any(map(lacks_interval, plotted)):
        marks.append(create_no_interval_handle())
    return Plot([partial(draw_rows, rows) for rows in panels], max(map(compute_panel_height, panels)), marks)


def lacks_interval(estimate: Estimate | None) -> bool:
    return estimate is not None and estimate.value is not None and not has_interval(estimate)


def create_no_interval_handle() -> Line2D:
    """Return the legend entry for values without an interval."""
    return Line2D([], [], label=NO_INTERVAL.capitalize(), **NO_INTERVAL_STYLE)


def compute_panel_height(rows: IntervalPanel) -> float:
    """Return the height of a panel, in inches."""
    pitch = (0.24 if len(rows.series) == 1 else 0.34) + (0 if _has_short_names(rows) else 0.17)
    return 0.75 + 0.2 * bool(rows.unit) + pitch * len(rows.names)


def draw_rows(rows: IntervalPanel, axes: Axes) -> None:
    beside, paired = _has_short_names(rows), {"Corrected", "Uncorrected"} <= rows.series.keys()
    offset = (0.16 if beside else 0.11) * paired
    for kind, estimates in rows.series.items():
        shift = {"Corrected": -offset, "Uncorrected": offset}.get(kind, 0)
        _draw_series(axes, estimates, shift, kind)
    for index, estimate in enumerate(next(iter(rows.series.values()))):
        if estimate is None or estimate.value is None:
            _draw_row_text(
                axes, "no estimate", index - offset, color=MUTED_COLOR, style="italic", size="small"
            )
    if rows.reference is not None:
        axes.axvline(rows.reference, color=MUTED_COLOR, linewidth=0.8, zorder=1)
        axes.update_datalim([(rows.reference, 0)])
    if beside:
        axes.set_yticks(range(len(rows.names)), shorten_names(rows.names, _MAX_TICK_NAME_WIDTH))
        axes.set_ylim(len(rows.names) - 0.5, -0.5)
    else:
        for index, name in enumerate(shorten_names(rows.names, 44)):
            _draw_row_text(axes, name, index - 0.42)
        axes.set(yticks=[], ylim=(len(rows.names) - 0.65, -0.7))
    axes.set_title(shorten_names([rows.title], 30 if beside else 42)[0], weight="bold", size="medium")
    axes.set_xlabel(shorten_names([rows.unit], 36)[0])
    axes.xaxis.set_major_locator(MaxNLocator(5 if rows.unit else 4, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(format_percent_tick if rows.percent else format_number_tick))
    axes.grid(visible=False, axis="y")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_color(GRID_COLOR)
    axes.spines["left"].set_visible(rows.reference is None and beside)


def format_percent_tick(value: float, _: object = None) -> str:
    return f"{format_number_tick(value * 100)}%"


def format_number_tick(value: float, _: object = None) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((1e9, "bn"), (1e6, "m")) if abs(value) >= size), (1, "")
    )
    return f"{round(value / size, 12) + 0:,.9g}{unit}".replace("-", "−")


def _draw_series(axes: Axes, estimates: Sequence[Estimate | None], shift: float, kind: str) -> None:
    style, values, positions = _MARKER_STYLES[kind], [], []
    for index, estimate in enumerate(estimates):
        if estimate is None or estimate.value is None:
            continue
        position = index + shift
        if estimate.low is not None and estimate.high is not None:
            axes.hlines(
                position, estimate.low, estimate.high, color=style["color"], linewidth=style["linewidth"]
            )
        elif kind != "Truth":
            # A bare marker would look like the most precise estimate, so a dotted line spans the axis.
            axes.axhline(position, color=style["color"], linestyle=":", linewidth=1, zorder=2)
            axes.plot(estimate.value, position, **NO_INTERVAL_STYLE, clip_on=False)
            continue
        values.append(estimate.value)
        positions.append(position)
    # An empty, unclipped line has its bounding box at the figure's origin, which collapses the layout.
    if values:
        axes.plot(values, positions, **style, linestyle="none", clip_on=False, zorder=3)


def _draw_row_text(axes: Axes, text: str, position: float, **style: Any) -> None:
    background = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    transform = axes.get_yaxis_transform()
    axes.text(
        0.01, position, text, transform=transform, va="center", bbox=background, in_layout=False, **style
    )


def _get_legend_style(kind: str) -> dict[str, Any]:
    return {**_MARKER_STYLES[kind], "markersize": min(_MARKER_STYLES[kind]["markersize"], 11)}


def _has_short_names(rows: IntervalPanel) -> bool:
    return max(map(measure_text_width, shorten_names(rows.names, 1000))) <= _MAX_TICK_NAME_WIDTH
