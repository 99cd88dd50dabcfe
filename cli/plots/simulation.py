"""Figures of a walk simulation, for one group."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from adjustedwalk.estimation.simulation.walks import WalkSimulation

from .style import COLORS, GRID_COLOR, LINE_STYLES, MARKERS, TEXT_COLOR, create_figure, format_label

_PANELS = {
    "share": "Share",
    "visibility": "Visibility",
    "ingroup_share": "In-group share",
    "homophily": "Homophily",
}
_METHODS = ("design", "uncorrected", "matrix", "resampled")
_AXES = {"accounts": "Accounts", "steps": "Steps", "labels": "Labels", "error": "Classifier's error rate"}


def simulation_figures(simulation: WalkSimulation, group: str | None = None) -> dict[str, Figure]:
    """Return the figures `errors`, `coverage` and, for each numeric setting that varies, `nrmse-by-SETTING`.

    Args:
        simulation: The result of `simulate_walk`.
        group: The group to plot. The default is the smallest.
    """
    simulation = simulation.of_group(group).select(quantity=list(_PANELS))
    figures = {"errors": _plot_errors(simulation)}
    if simulation.summary["coverage"].notna().any():
        figures["coverage"] = _plot_coverage(simulation)
    for setting in simulation.varied:
        if setting in _AXES:
            figures[f"nrmse-by-{setting}"] = _plot_nrmse(simulation, setting)
    return figures


def _plot_errors(simulation: WalkSimulation) -> Figure:
    table, rows = _assign_rows(simulation.estimates.dropna(subset="value"), simulation.varied)
    with create_figure(11, 1.4 + 0.26 * len(rows)) as figure:
        for axes, panel in _create_panels(figure, table, "Estimate minus truth", rows):
            axes.axvline(0, color=TEXT_COLOR, linewidth=0.8)
            for row, runs in panel.groupby("row"):
                low, first, median, third, high = (runs["value"] - runs["truth"]).quantile(
                    [0.025, 0.25, 0.5, 0.75, 0.975]
                )
                index, color = rows.index(str(row)), COLORS[_METHODS.index(runs["method"].iloc[0])]
                axes.hlines([index] * 2, [low, first], [high, third], colors=color, linewidths=[1.2, 5])
                axes.plot(median, index, "o", color="white", markeredgecolor=color)
        figure.supxlabel("Median, middle half and middle 95% of the runs", fontsize="medium")
    return figure


def _plot_coverage(simulation: WalkSimulation) -> Figure:
    table, rows = _assign_rows(simulation.summary.dropna(subset="coverage"), simulation.varied)
    with create_figure(11, 1.4 + 0.26 * len(rows)) as figure:
        for axes, panel in _create_panels(figure, table, "Coverage of 95% intervals", rows):
            axes.axvspan(0.93, 0.97, color=GRID_COLOR)
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            for cell in panel.to_dict("records"):
                color = COLORS[_METHODS.index(cell["method"])]
                index = rows.index(cell["row"])
                axes.errorbar(cell["coverage"], index, xerr=2 * cell["coverage_se"], fmt="o", color=color)
        figure.supxlabel("Bars are two Monte Carlo errors; the band is 93 to 97%", fontsize="medium")
    return figure


def _plot_nrmse(simulation: WalkSimulation, setting: str) -> Figure:
    table = simulation.summary.sort_values(setting, kind="stable")
    others = [name for name in simulation.varied if name != setting]
    table = table.assign(
        line=_format_row_names(table, others), style=_format_row_names(table.assign(method=""), others)
    )
    styles = list(table["style"].unique())
    with create_figure(11, 3.2 + 0.2 * (table["line"].nunique() // 4)) as figure:
        handles: dict[str, Any] = {}
        for axes, panel in _create_panels(figure, table, "Root mean squared error over the truth"):
            for line, points in panel.groupby("line", sort=False):
                method, style = (
                    _METHODS.index(points["method"].iloc[0]),
                    styles.index(points["style"].iloc[0]),
                )
                handles[str(line)] = axes.errorbar(
                    points[setting],
                    points["nrmse"],
                    2 * points["nrmse_se"],
                    color=COLORS[method],
                    marker=MARKERS[(method + style // len(LINE_STYLES)) % len(MARKERS)],
                    linestyle=LINE_STYLES[style % len(LINE_STYLES)],
                    zorder=2 + len(_METHODS) - method,
                )
            axes.set(xlabel=_AXES[setting], ylim=(0, None))
        figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=4)
    return figure


def _create_panels(
    figure: Figure, table: pd.DataFrame, title: str, rows: Sequence[str] = ()
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """One panel for each quantity. With `rows`, the panels share them as their vertical axis."""
    figure.suptitle(f"{title}: {format_label(str(table['group'].iloc[0]))}", x=0.005, ha="left")
    panels = figure.subplots(1, len(_PANELS), sharey=bool(rows))
    for axes, (quantity, name) in zip(panels, _PANELS.items(), strict=True):
        axes.set_title(name)
        axes.locator_params(axis="x", nbins=4)
        if rows:
            axes.set_yticks(range(len(rows)), rows)
            axes.set_ylim(len(rows) - 0.4, -0.6)
            axes.grid(visible=False, axis="y")
        yield axes, table[table["quantity"] == quantity]


def _assign_rows(table: pd.DataFrame, settings: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table with the `row` of the figure that each line belongs in, and those rows in order."""
    names = _format_row_names(table, settings)
    return table.assign(row=names), list(names.unique())


def _format_row_names(table: pd.DataFrame, settings: Sequence[str]) -> pd.Series[str]:
    """Return each row's settings and method as text."""
    names = table["method"].astype("str")
    for setting in reversed(settings):
        template = {"sampler": "{}, ", "error": "error {}, "}.get(setting, "{} " + setting + ", ")
        names = table[setting].map(template.format) + names
    return names
