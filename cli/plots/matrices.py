"""A heat map of groups by groups, rendered as an HTML table in a page and as an image in a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.patches import Rectangle

from .plot import Plot, measure_text_width, shorten_names
from .style import COLORS

_MAX_INTENSITY = 0.62
"""The strongest shade on which dark text stays readable."""
_MAX_GROUPS_WITH_NOTES = 6


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""
    intensity: float = 0.0
    """From 0 to 1."""

    @property
    def color(self) -> str:
        red, green, blue = 1 + (np.array(to_rgb(COLORS[0])) - 1) * (
            0.04 + (_MAX_INTENSITY - 0.04) * self.intensity
        )
        return to_hex((red, green, blue))


@dataclass(frozen=True)
class Matrix:
    title: str
    """For the image only, since a page has a caption."""
    groups: Sequence[str]
    cells: Sequence[Sequence[Cell | None]]
    row_title: str = ""
    column_title: str = ""

    @property
    def shows_notes(self) -> bool:
        """Whether the cells have room for their notes."""
        return len(self.groups) <= _MAX_GROUPS_WITH_NOTES

    @property
    def has_numbered_columns(self) -> bool:
        """Whether columns are headed by row numbers, because their names would not fit."""
        return not self.shows_notes or max(map(measure_text_width, self.groups)) > min(
            16, 72 // len(self.groups)
        )

    @property
    def has_long_names(self) -> bool:
        """Whether the rows' names need more than one line."""
        return max(map(measure_text_width, self.groups)) > 18

    def to_plot(self) -> Plot:
        size = len(self.groups)
        names = 0.5 + 0.085 * max(map(measure_text_width, shorten_names(self.groups, 28)))
        width, height = (1.25, 0.62) if self.shows_notes else (0.58, 0.4)
        return Plot([self._draw], 0.8 + size * height, width=names + size * width)

    def _draw(self, axes: Axes) -> None:
        for row, cells in enumerate(self.cells):
            for column, cell in enumerate(cells):
                if cell is None:
                    continue
                axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fc=cell.color, ec="white", lw=2))
                has_note = self.shows_notes and bool(cell.note)
                axes.text(column, row - 0.14 * has_note, cell.text, ha="center", va="center")
                if has_note:
                    axes.text(column, row + 0.2, cell.note, ha="center", va="center", size="small")
        names, positions = shorten_names(self.groups, 28), range(len(self.groups))
        numbers = [str(index + 1) for index in positions]
        axes.set_xticks(positions, numbers if self.has_numbered_columns else names)
        axes.set_yticks(
            positions,
            [f"\u200e{a}\u200e ({b})" for a, b in zip(names, numbers, strict=True)]
            if self.has_numbered_columns
            else names,
        )
        axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(names) - 0.5, -0.5))
        axes.set(xlabel=self.column_title, ylabel=self.row_title)
        axes.set_title(self.title, weight="bold", size="medium")
        axes.tick_params(length=0)
        axes.grid(visible=False)
        axes.spines[:].set_visible(False)
