"""The blocks of a report, and their rendering as HTML, plain text and plot files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from adjustedwalk.crawler.io.paths import expand_user_path
from adjustedwalk.crawler.io.writers import write_atomic_file
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.results import Caveat
from adjustedwalk.estimation.version import __version__

from ..findings import Finding
from ..formatting import render_html, render_text
from ..hints import rewrite_keywords
from ..plots.matrices import Matrix
from ..plots.plot import Plot, measure_text_width
from ..plots.style import check_plot_path
from .files import check_page_path
from .svg import render_inline_svg


@dataclass(frozen=True)
class Paragraph:
    text: str
    is_note: bool = False


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it. A row of one cell is a heading for those below."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    @property
    def row_groups(self) -> list[Sequence[Sequence[str]]]:
        """The rows, split before each heading, so that no page break falls inside a group."""
        starts = [index for index, row in enumerate(self.rows) if index == 0 or len(row) == 1]
        return [self.rows[start:end] for start, end in pairwise([*starts, len(self.rows)])]

    @property
    def has_long_names(self) -> bool:
        return any(measure_text_width(row[0]) > 22 for row in self.rows if len(row) > 1)


@dataclass(frozen=True)
class SettingsList:
    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class FigureBlock:
    name: str
    """The key in `Report.plots`, and the stem of the plot's file name."""
    caption: str
    content: Plot | Matrix
    note: str = ""


@dataclass(frozen=True)
class ReferenceList:
    works: Sequence[str]


type Block = Paragraph | Table | SettingsList | FigureBlock | ReferenceList


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report:
    """A report, which a notebook displays as its page."""

    title: str
    subtitle: str
    facts: Sequence[tuple[str, str]]
    """(number, what it counts) for the head of the page."""
    notice: str
    """A caution that precedes the findings, or an empty string."""
    findings: Sequence[Finding]
    warnings: Sequence[Caveat]
    sections: Sequence[Section]

    def __repr__(self) -> str:
        return f"Report({render_text(self.title)!r}, plots={list(self.plots)})"

    @property
    def summary(self) -> str:
        """The findings as plain text, one to a paragraph."""
        texts = [self.notice, *(f"{finding.headline} {finding.detail}" for finding in self.findings)]
        return "\n\n".join(render_text(text).strip() for text in texts if text)

    @property
    def methods(self) -> str:
        """The methods and their references as plain text."""
        blocks = next(section.blocks for section in self.sections if section.title == "Methods")
        texts = [block.text for block in blocks if isinstance(block, Paragraph)]
        works = [work for block in blocks if isinstance(block, ReferenceList) for work in block.works]
        return "\n\n".join(map(render_text, [*texts, *works]))

    @cached_property
    def plots(self) -> dict[str, Plot]:
        """The plots by name. Each has `.figure()` for matplotlib and `.save()` for SVG or PNG."""
        blocks = (block for section in self.sections for block in section.blocks)
        return {
            block.name: block.content.to_plot() if isinstance(block.content, Matrix) else block.content
            for block in blocks
            if isinstance(block, FigureBlock)
        }

    @cached_property
    def html(self) -> str:
        """The whole page. It holds no script, and loads nothing."""
        resources = files(__package__)
        environment = Environment(
            autoescape=True,
            finalize=render_html,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(
            text=render_text,
            hints=rewrite_keywords,
            svg=render_inline_svg,
            kind=lambda block: type(block).__name__,
        )
        template = environment.from_string((resources / "report.html").read_text("utf-8"))
        return template.render(
            report=self, version=__version__, style=Markup((resources / "report.css").read_text("utf-8"))
        )

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the page atomically.

        Args:
            path: A file whose name ends in .html.
            overwrite: Replace an existing file even if it is not a report.

        Raises:
            InputError: If `path` cannot be written or replaced.
        """
        check_page_path(path, overwrite=overwrite, parameter="path")
        page = self.html
        with write_atomic_file(path) as temporary_path:
            temporary_path.write_text(page, "utf-8")

    def save_plots(
        self, folder: str | os.PathLike[str], kind: str = "svg", *, overwrite: bool = False
    ) -> list[Path]:
        """Write each plot to its own file, and return the paths.

        Args:
            folder: The output directory, which is created if need be.
            kind: "svg" or "png".
            overwrite: Replace existing files even if they are not plots written by adjustedwalk.

        Raises:
            InputError: If any of the files cannot be replaced. Nothing is written then.
        """
        paths = self.check_plot_paths(folder, kind, overwrite=overwrite, parameter="folder")
        try:
            expand_user_path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"The directory {folder} cannot be created: {error.strerror}."
            raise InputError(message, code="unwritable_file", value=os.fspath(folder)) from None
        for path, plot in zip(paths, self.plots.values(), strict=True):
            plot.save(path, overwrite=True)
        return paths

    def check_plot_paths(
        self, directory: str | os.PathLike[str], kind: str, *, overwrite: bool, parameter: str
    ) -> list[Path]:
        """Return the paths that `save_plots` writes, or raise InputError if one cannot be replaced."""
        paths = [expand_user_path(directory) / f"{name}.{kind}" for name in self.plots]
        for path in paths:
            check_plot_path(path, overwrite=overwrite, parameter=parameter)
        return paths

    def _repr_html_(self) -> str:
        # An iframe isolates the page's style from the notebook's.
        size = "width: 100%; height: 44rem; border: 1px solid #ccc"
        return f'<iframe sandbox title="Report" style="{size}" srcdoc="{escape(self.html)}"></iframe>'
