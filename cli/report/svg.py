"""Renders a figure as SVG that can be embedded in a page with other figures."""

import re
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib.figure import Figure

from ..plots.style import render_figure

_LINK = "{http://www.w3.org/1999/xlink}href"
_FONT = re.compile(r"font-family:[^;]*;? ?")
_EXCESS_DECIMALS = re.compile(r"(?<=\.\d\d)\d+")


def render_inline_svg(figure: Figure, prefix: str) -> Markup:
    """Return SVG whose text uses the page's font, and whose ids start with `prefix` to stay unique."""
    root = ElementTree.fromstring(render_figure(figure))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for element in list(root.iter()):
        element[:] = [child for child in element if child.tag not in ("metadata", "style")]
        attributes = element.attrib
        if (name := attributes.pop("id", None)) and element.tag != "g":
            attributes["id"] = f"{prefix}-{name}"
        if link := attributes.pop(_LINK, None):
            attributes["href"] = f"#{prefix}-{link[1:]}"
        if clip := attributes.get("clip-path"):
            attributes["clip-path"] = clip.replace("#", f"#{prefix}-")
        if path := attributes.get("d"):
            attributes["d"] = " ".join(_EXCESS_DECIMALS.sub("", path).split())
        if element.tag == "text":
            attributes["style"] = _FONT.sub("", attributes["style"])
        else:
            element.text = None
        element.tail = None
    root.attrib = {"viewBox": root.attrib["viewBox"]}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
