"""A plot made of panels, which form a grid in a file and wrap to the viewport in a page."""

import os
import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.text import Text
from rich.cells import cell_len

from .style import check_plot_path, create_figure, format_label, render_figure, save_figure

type Panel = Callable[[Axes], None]

PANEL_WIDTH = 3.6
"""Inches. One panel fits a phone, and two a printed page."""
_LEGEND_ROW = 0.24
_OTHER_SCRIPTS = re.compile("[\u0700-\u1dff\u2e80-\U0010ffff]")
# For scripts that matplotlib's own font lacks: the usual fonts of Linux, macOS and Windows.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Noto Sans Devanagari",
    "Noto Sans Bengali",
    "Noto Sans Thai",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)


@dataclass(frozen=True, eq=False, repr=False)
class Plot:
    """One plot of a report. It is drawn lazily, and a notebook displays it as SVG.

    Plots use Okabe and Ito's colour-blind-safe palette, and series also differ in marker or line. SVG uses
    the viewer's fonts. PNG needs an installed font with the names' letters, and joined or right-to-left
    scripts need matplotlib 3.11.
    """

    panels: Sequence[Panel]
    height: float
    """The height of one panel, in inches."""
    legend: Sequence[Artist] = ()
    width: float = PANEL_WIDTH
    margins: tuple[float, float, float, float] | None = None
    """Inches left of, below, right of and above a panel on its own. None measures them, more slowly."""

    def figure(self, columns: int | None = None) -> Figure:
        """Return a new matplotlib figure with every panel, by default in two or three `columns`."""
        count = len(self.panels)
        columns = min(columns or (2 if count <= 6 else 3), count)
        rows, entries = -(-count // columns), 2 * columns
        with create_figure(
            columns * self.width, rows * (self.height + 0.1) + self._compute_legend_height(entries)
        ) as figure:
            figure.set_layout_engine("constrained", w_pad=0.09, h_pad=0.08)
            for index, panel in enumerate(self.panels, start=1):
                panel(figure.add_subplot(rows, columns, index))
            if self.legend:
                figure.legend(handles=self.legend, loc="outside lower center", ncols=entries)
            _use_fallback_fonts(figure)
        return figure

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write SVG or PNG, according to the extension of `path`.

        Raises:
            InputError: If `path` exists and is not a plot written by adjustedwalk, unless `overwrite` is set.
        """
        check_plot_path(path, overwrite=overwrite, parameter="path")
        save_figure(self.figure(), path)

    def draw_panels(self) -> Iterator[Figure]:
        """Yield each panel as a separate figure, without the legend."""
        for panel in self.panels:
            with create_figure(self.width, self.height) as figure:
                if self.margins:
                    left, below, right, above = self.margins
                    figure.set_layout_engine(None)
                    figure.subplots_adjust(
                        left / self.width,
                        below / self.height,
                        1 - right / self.width,
                        1 - above / self.height,
                    )
                panel(figure.add_subplot())
            yield figure

    def draw_legend(self) -> Figure | None:
        if not self.legend:
            return None
        with create_figure(PANEL_WIDTH, self._compute_legend_height(2)) as figure:
            figure.set_layout_engine(None)
            figure.legend(handles=self.legend, loc="center left", ncols=2, borderaxespad=0, columnspacing=1.2)
        return figure

    def _compute_legend_height(self, column_count: int) -> float:
        return -(-len(self.legend) // column_count) * _LEGEND_ROW

    def _repr_svg_(self) -> str:
        return render_figure(self.figure()).decode()


def shorten_names(names: Sequence[str], width: int) -> list[str]:
    """Shorten untrusted `names` to `width` lowercase characters, keeping them distinct."""
    short = [_shorten_name(format_label(name, 1000), width) for name in names]
    if len(set(short)) == len(set(names)):
        return short
    return [
        _shorten_name(f"{index}. {format_label(name, 1000)}", width)
        for index, name in enumerate(names, start=1)
    ]


def measure_text_width(text: str) -> float:
    """Return the approximate width in lowercase characters. The viewer's font is unknown."""
    return sum(map(_measure_character_width, text))


def _measure_character_width(letter: str) -> float:
    return 1.8 if letter in "MWmw@%ШЩЖЮМ" else cell_len(letter) * (1.3 if letter.isupper() else 1)


def _shorten_name(name: str, width: int) -> str:
    if measure_text_width(name) <= width:
        return name

    def take_prefix(text: str, max_width: float) -> str:
        return text[: bisect(list(accumulate(map(_measure_character_width, text))), max_width)].rstrip()

    # Long names often differ only at their ends.
    return f"{take_prefix(name, width * 2 / 3 - 2)}…{take_prefix(name[::-1], width / 3)[::-1]}"


def _use_fallback_fonts(figure: Figure) -> None:
    """Apply fallback fonts to text in other scripts, without bold, which many of those fonts lack."""
    for text in figure.findobj(Text):
        if _OTHER_SCRIPTS.search(text.get_text()):
            installed = set(get_font_names())
            fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"]
            text.set(fontfamily=fonts, fontweight="normal")
