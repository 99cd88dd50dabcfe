"""Visibility across cut-offs, the degree distribution, running estimates and calibration."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from adjustedwalk.estimation.classification.quality import ClassifierQuality
from adjustedwalk.estimation.groups.running_estimates import RunningShares
from adjustedwalk.estimation.results import Estimate, Estimates

from .intervals import (
    NO_INTERVAL_STYLE,
    IntervalPanel,
    compute_panel_height,
    create_no_interval_handle,
    draw_rows,
    format_number_tick,
    format_percent_tick,
    lacks_interval,
)
from .plot import Panel, Plot, shorten_names
from .style import COLORS, LINE_STYLES, MUTED_COLOR, TEXT_COLOR

_HEIGHT = 2.15
_MAX_PANEL_HEIGHT = 3.9
_MARGINS = (0.73, 0.47, 0.14, 0.26)
_MAX_TITLE_WIDTH = 30
_MAX_NAMED_CHAINS = 6
_MAX_TICK_GAPS = 6
_CURVE: dict[str, Any] = {"color": COLORS[0], "marker": "o", "markersize": 4}
_BAND: dict[str, Any] = {"facecolor": COLORS[0], "alpha": 0.17, "linewidth": 0}
_GREY_BAND: dict[str, Any] = {"facecolor": MUTED_COLOR, "alpha": 0.17, "linewidth": 0}
_GUIDE: dict[str, Any] = {"color": TEXT_COLOR, "linestyle": "--", "linewidth": 0.9}


def plot_visibility(estimates: Estimates, groups: Sequence[str]) -> Plot:
    """Plot each group's visibility against the cut-off, ending in its overall share."""
    cutoffs = estimates.list_cutoffs()
    # Omit a tick whose label would overlap the previous one on the logarithmic axis.
    ticks, min_ratio = [1.0], min(cutoffs, default=1) ** (-1 / _MAX_TICK_GAPS)
    for cutoff in reversed(cutoffs):
        if cutoff < 1 and ticks[-1] / cutoff >= min_ratio:
            ticks.append(cutoff)
    visibility = [estimate for estimate in estimates.select("visibility") if estimate.group in groups]

    def draw(group: str, axes: Axes) -> None:
        [share] = estimates.select("share", [group])
        points = {cutoff: estimates.select("visibility", [group], at=cutoff)[0] for cutoff in cutoffs} | {
            1.0: share
        }
        _draw_curve(axes, points)
        if share.value is not None:
            axes.axhline(share.value, **_GUIDE)
        axes.set(xscale="log", xlabel=shorten_names([f"Top accounts by {visibility[0].column}"], 40)[0])
        axes.set_xticks(ticks, ["all" if tick == 1 else format_percent_tick(tick) for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(min(points) / 1.15, 1.15)
        _format_share_axis(axes)

    legend = [
        Line2D([], [], label="Share of the top", **_CURVE),
        Line2D([], [], label="Share of all", **_GUIDE),
    ]
    if any(map(lacks_interval, [*visibility, *estimates.select("share", groups)])):
        legend.append(create_no_interval_handle())
    return _plot_by_group(groups, draw, legend)


def plot_degrees(descriptives: Estimates, groups: Sequence[str]) -> Plot | None:
    """Plot the degree distribution's upper tail and, if they fit, the groups' mean degrees."""
    tail = [
        estimate
        for estimate in descriptives
        if estimate.quantity == "degree_at_least" and estimate.group is None
    ]

    def draw(axes: Axes) -> None:
        _draw_curve(axes, {float(estimate.at or 0): estimate for estimate in tail if estimate.value})
        name = shorten_names([str(tail[0].column)], 24)[0]
        min_share = min((estimate.value for estimate in tail if estimate.value), default=1.0)
        axes.set(xscale="log", yscale="log", xlabel=name[0].upper() + name[1:], ylim=(min_share / 3, 1.2))
        axes.set_title("Share of accounts at or above", weight="bold", size="medium")
        span = float(tail[-1].at or 0) / float(tail[0].at or 1)
        for axis, tick, ratio in (
            (axes.xaxis, format_number_tick, span),
            (axes.yaxis, format_percent_tick, 1 / min_share),
        ):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 200 else (1,), numticks=6))
            axis.set_major_formatter(FuncFormatter(tick))
            axis.set_minor_locator(NullLocator())

    panels: list[Panel] = [draw] if tail else []
    height, plotted = 2.6, [estimate for estimate in tail if estimate.value]
    if groups:
        means = descriptives.select("mean_degree", [None, *groups])
        rows = IntervalPanel("Mean degree", ["Everyone", *groups], {"Corrected": means}, reference=0)
        if compute_panel_height(rows) <= _MAX_PANEL_HEIGHT:
            panels.append(partial(draw_rows, rows))
            height = max(height, compute_panel_height(rows))
            plotted += means
    legend = [create_no_interval_handle()] if any(map(lacks_interval, plotted)) else []
    return Plot(panels, height, legend) if panels else None


def plot_running_estimates(
    chains: Sequence[RunningShares],
    estimates: Estimates,
    groups: Sequence[str],
    *,
    step_label: str = "Step",
    chain_names: Sequence[str] = (),
    chain_noun: str = "chain",
) -> Plot:
    """Plot each chain's running estimate of each group's share, over the final interval."""
    names_chains = len(chains) <= _MAX_NAMED_CHAINS

    def get_line_style(index: int) -> dict[str, Any]:
        if not names_chains:
            return {"color": COLORS[0], "linewidth": 0.8, "alpha": 0.6}
        return {"color": COLORS[index], "linestyle": LINE_STYLES[index % len(LINE_STYLES)], "linewidth": 1.3}

    def draw(group: str, axes: Axes) -> None:
        column, share = estimates.details["groups"].index(group), estimates.select("share", [group])[0]
        for index, chain in enumerate(chains):
            axes.plot(chain.steps, chain.shares[:, column], **get_line_style(index))
        if share.low is not None and share.high is not None:
            axes.axhspan(share.low, share.high, **_GREY_BAND)
        # The first few steps swing from 0 to 1, and would flatten the rest.
        max_share = max(chain.shares[len(chain.steps) // 20 :, column].max() for chain in chains)
        _format_share_axis(axes, min(1.15 * max(float(max_share), share.high or 0, 1e-3), 1.02))
        axes.set(xlabel=step_label, xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(FuncFormatter(format_number_tick))

    names = chain_names or [f"Chain {chain.chain + 1}" for chain in chains]
    names = names if names_chains else [f"{len(chains)} {chain_noun}s"]
    legend: list[Artist] = [
        Line2D([], [], label=name, **get_line_style(index)) for index, name in enumerate(names)
    ]
    return _plot_by_group(groups, draw, [*legend, Patch(label="Reported interval", **_GREY_BAND)])


def plot_calibration(quality: ClassifierQuality, groups: Sequence[str]) -> Plot:
    """Plot observed membership against score. A dot's area is proportional to its label count."""
    max_labels = max((score_bin.labels for score_bin in quality.calibration), default=1)

    def draw(group: str, axes: Axes) -> None:
        bins = np.array(
            [(row.score, row.observed, row.labels) for row in quality.calibration if row.group == group]
        )
        score, observed, labels = bins.reshape(-1, 3).T
        axes.plot([0, 1], [0, 1], **_GUIDE)
        area = 5 + 220 * labels / max_labels
        axes.scatter(score, observed, area, COLORS[0], alpha=0.75, linewidths=0, clip_on=False, zorder=3)
        axes.set(xlabel="Score for the group", ylabel="In the group", xlim=(-0.04, 1.04), ylim=(-0.07, 1.07))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks([0, 0.5, 1], ["0%", "50%", "100%"])

    dots = Line2D([], [], label="Labelled accounts", color=COLORS[0], marker="o", linestyle="none")
    return _plot_by_group(groups, draw, [dots, Line2D([], [], label="Exact scores", **_GUIDE)])


def _plot_by_group(
    groups: Sequence[str], draw: Callable[[str, Axes], None], legend: Sequence[Artist]
) -> Plot:
    def draw_panel(group: str, title: str, axes: Axes) -> None:
        draw(group, axes)
        axes.set_title(title, weight="bold", size="medium")

    titles = shorten_names(groups, _MAX_TITLE_WIDTH)
    return Plot(
        [partial(draw_panel, group, title) for group, title in zip(groups, titles, strict=True)],
        _HEIGHT,
        legend,
        margins=_MARGINS,
    )


def _draw_curve(axes: Axes, points: dict[float, Estimate]) -> None:
    positions = sorted(points)
    numbers = [(points[at].value, points[at].low, points[at].high) for at in positions]
    value, low, high = np.array(numbers, dtype=float).reshape(-1, 3).T
    axes.fill_between(positions, low, high, **_BAND)
    is_bounded = ~np.isnan(low)
    axes.vlines(positions, low, high, color=COLORS[0], alpha=0.3, linewidth=1)
    axes.plot(positions, np.where(is_bounded, value, np.nan), **_CURVE)
    axes.plot(positions, value, markevery=(~is_bounded).tolist(), zorder=1.9, **NO_INTERVAL_STYLE)
    if np.isnan(value).all():
        axes.text(
            0.5, 0.5, "no estimate", transform=axes.transAxes, ha="center", color=MUTED_COLOR, style="italic"
        )


def _format_share_axis(axes: Axes, top: float | None = None) -> None:
    axes.set_ylim(0, top or min(1.08 * max(axes.get_ylim()[1], 1e-3), 1.02))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(format_percent_tick))
