"""The style of every figure, and its rendering as SVG or PNG."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from adjustedwalk.crawler.io.writers import check_output_path, write_atomic_file
from adjustedwalk.estimation.errors import InputError

from ..formatting import escape_control_characters

# Okabe and Ito's palette, without its yellow, which is too faint on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
LINE_STYLES = ("-", "--", ":", "-.")
TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#222222", "#666666", "#E3E3E3"
_CREATOR = "adjustedwalk plot"
_METADATA_BY_FORMAT = {"svg": {"Date": None, "Creator": _CREATOR}, "png": {"Software": _CREATOR}}
_HEADER_BYTES = 2048

_STYLE: dict[Any, Any] = {
    # Names come from users and platforms: a dollar sign must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9.5,
    "text.color": TEXT_COLOR,
    "axes.labelcolor": TEXT_COLOR,
    "axes.edgecolor": MUTED_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.prop_cycle": cycler(color=COLORS),
    "grid.color": GRID_COLOR,
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "legend.frameon": False,
    "lines.markersize": 5,
    "savefig.dpi": 160,
    # The viewer's fonts cover scripts that matplotlib's does not.
    "svg.fonttype": "none",
    "svg.hashsalt": "adjustedwalk",
}


@contextmanager
def create_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a new figure, sized in inches. Draw inside the block, which restores matplotlib's settings."""
    with mpl.rc_context(_STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


def format_label(text: str, max_length: int = 40) -> str:
    """Escape and truncate untrusted `text` for an axis or a legend."""
    text = escape_control_characters(text).replace("\ufffe", "").replace("\uffff", "")
    text = text if len(text) <= max_length else text[: max_length - 1] + "…"
    # A legend drops entries that start with an underscore.
    return " " + text if text.startswith("_") else text


def render_figure(figure: Figure, kind: str = "svg") -> bytes:
    """Render `figure` as SVG or PNG. The same figure always gives the same bytes."""
    image = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings(
                "ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support"
            )
        figure.savefig(image, format=kind, metadata=_METADATA_BY_FORMAT[kind])
    return image.getvalue()


def check_plot_path(path: str | os.PathLike[str], *, overwrite: bool, parameter: str) -> None:
    """Raise InputError unless `path` can take a plot. Without `overwrite`, only a plot is replaced."""
    _get_format(path)
    check_output_path(path, parameter=parameter, overwrite=overwrite, is_replaceable=_is_plot)


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write SVG or PNG, according to the extension. Call `check_plot_path` first."""
    image = render_figure(figure, _get_format(path))
    with write_atomic_file(path) as temporary_path:
        temporary_path.write_bytes(image)


def _get_format(path: str | os.PathLike[str]) -> str:
    if (kind := Path(path).suffix.lstrip(".").lower()) not in _METADATA_BY_FORMAT:
        raise InputError(
            f"A plot is saved as svg or png, not as {kind!r}.", code="unsupported_format", value=kind
        )
    return kind


def _is_plot(path: Path) -> bool:
    with path.open("rb") as stream:
        return _CREATOR.encode() in stream.read(_HEADER_BYTES)
