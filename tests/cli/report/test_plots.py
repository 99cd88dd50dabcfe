"""The plots show the estimates, and escape users' names."""

from xml.etree import ElementTree

import pytest

from adjustedwalk.cli import Plot, estimates_plot
from adjustedwalk.cli.plots.intervals import IntervalPanel, plot_intervals
from adjustedwalk.cli.plots.plot import measure_text_width, shorten_names
from adjustedwalk.crawler import Study, true_values
from adjustedwalk.estimation import Estimate, InputError

from .studies import EDGE_CASE_GROUPS, FORMULA, NETWORK


def test_estimates_plot_draws_values_and_limits(typical_study_path):
    with Study(typical_study_path) as study:
        results = [study.estimate(), study.estimate(method="uncorrected"), true_values(NETWORK)]
    axes = estimates_plot(results[0], results[1], truth=results[2]).figure().axes[0]
    groups = [tick.get_text() for tick in axes.get_yticklabels()]
    assert (axes.get_title("left"), groups) == ("Share", ["journalist", "other"])
    for line, result in zip(axes.lines, results, strict=False):
        assert list(line.get_xdata()) == [result.get("share", group).value for group in groups]
    share = results[0].get("share", "journalist")
    assert list(axes.collections[0].get_segments()[0][:, 0]) == [share.low, share.high]
    # Colour is never the only difference.
    assert len({line.get_marker() for line in axes.lines[:3]}) == 3


def test_confusion_plot_has_true_groups_in_rows(typical_study_path, typical_report):
    with Study(typical_study_path) as study:
        counts = study.classify().quality.counts
    assert counts[0][1] != counts[1][0]
    axes = typical_report.plots["confusion"].figure().axes[0]
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["other", "journalist"]
    notes = {tuple(map(round, text.get_position())): text.get_text() for text in axes.texts}
    assert notes[0, 1] == f"n = {counts[0][1]}"


def test_chains_plot_draws_one_line_per_chain(edge_case_report):
    assert len(next(edge_case_report.plots["chains"].draw_panels()).axes[0].lines) == 3


@pytest.mark.parametrize("name", ["estimates", "mixing"])
def test_svg_escapes_group_names(edge_case_report, name, tmp_path):
    edge_case_report.plots[name].save(tmp_path / "plot.svg")
    elements = list(ElementTree.parse(tmp_path / "plot.svg").iter())
    assert any(FORMULA in (element.text or "") for element in elements)
    assert not [element for element in elements if element.tag.endswith(("script", "img"))]


@pytest.mark.parametrize("names", [EDGE_CASE_GROUPS, ["a" * 40 + middle + "z" * 40 for middle in "123"]])
def test_shorten_names_keeps_names_distinct(names):
    short = shorten_names(names, 28)
    assert len(set(short)) == len(names)
    assert max(map(measure_text_width, short)) <= 28


def test_repr_svg_renders_plot(typical_report):
    assert "Mean degree" in typical_report.plots["degrees"]._repr_svg_()


def test_save_plots_rejects_unknown_format_before_writing(typical_report, tmp_path):
    with pytest.raises(InputError, match="svg or png"):
        typical_report.save_plots(tmp_path / "plots", "gif")
    assert not list(tmp_path.iterdir())


def test_value_without_interval_has_own_marker_and_full_width_line():
    bounded = Estimate(quantity="share", method="design", value=0.3, low=0.2, high=0.4)
    unbounded = Estimate(quantity="share", method="design", value=0.7)
    plot = plot_intervals([IntervalPanel("Share", ["a", "b"], {"Corrected": [bounded, unbounded]})])
    drawn = {(line.get_marker(), *line.get_xdata()) for line in plot.figure().axes[0].lines}
    assert drawn == {("o", 0.3), ("x", 0.7), ("None", 0, 1)}
    assert [handle.get_label() for handle in plot.legend] == ["No interval"]


@pytest.mark.parametrize("name", ["plot.svg", "plot.png"])
def test_save_replaces_only_plots_without_overwrite(tmp_path, name):
    plot, path = Plot([lambda axes: axes.plot([0, 1])], 1), tmp_path / name
    path.write_text("mine")
    with pytest.raises(InputError, match="would be replaced"):
        plot.save(path)
    assert path.read_text() == "mine"
    plot.save(path, overwrite=True)
    first_image = path.read_bytes()
    Plot(plot.panels, 2).save(path)
    assert path.read_bytes() not in (b"mine", first_image)


def test_panel_without_values_keeps_its_share_of_the_layout():
    withheld = Estimate(quantity="homophily", method="design", value=None)
    figure = plot_intervals([IntervalPanel("Homophily", ["a"], {"Corrected": [withheld]})] * 3).figure(3)
    figure.draw_without_rendering()
    assert min(axes.get_position().width for axes in figure.axes) > 0.25
