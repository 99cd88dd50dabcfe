"""The report in headless Chromium: at phone and desktop widths, and printed."""

import re

import pytest

from .studies import MARKUP

_FIND_CLIPPED_TEXT = """() => [...document.querySelectorAll("svg text")].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return inner.left < outer.left - 3 || inner.right > outer.right + 3;
}).map(text => text.textContent)"""
_GET_MIN_FONT_SIZE = """() => Math.min(...[...document.querySelectorAll("svg text")].map(
    text => parseFloat(getComputedStyle(text).fontSize)
        * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)
))"""


@pytest.fixture(params=["typical_report", "edge_case_report"])
def loaded_page(request, browser, tmp_path):
    """The page, with its requests and console messages."""
    request.getfixturevalue(request.param).save(tmp_path / "report.html")
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    yield page, events
    page.close()


def test_page_is_self_contained_responsive_and_printable(loaded_page):
    page, events = loaded_page
    assert events == [page.url]
    assert page.title() in (MARKUP, "Groups in a network")
    assert page.locator("script").count() == 0
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(_FIND_CLIPPED_TEXT) == []
        assert page.evaluate(_GET_MIN_FONT_SIZE) >= 9.5
    page.set_viewport_size({"width": 1000, "height": 800})
    overflows = page.locator(".table .scroll").evaluate_all(
        "tables => tables.map(each => each.scrollWidth - each.clientWidth)"
    )
    assert max(overflows) == 0
    # The width of A4 inside its margins. Paper cannot scroll.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 657, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 657
    assert 4 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 30
