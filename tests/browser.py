"""Headless Chromium, for browser tests."""

import os
import shutil
from contextlib import contextmanager

import pytest
lazy from playwright.sync_api import sync_playwright

_EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    return next(filter(None, map(shutil.which, _EXECUTABLE_NAMES)), None)


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)


# Playwright keeps an event loop running in this thread, so it must end before other modules' tests begin.
@pytest.fixture(scope="module")
def browser():
    """A Playwright browser. Without Chromium the test is skipped, except in CI, where it fails."""
    if find_chromium() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with launch_chromium() as instance:
        yield instance
