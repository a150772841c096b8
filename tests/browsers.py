"""A real Chromium, for the tests of pages."""

import shutil
from contextlib import contextmanager

import pytest

# The first builds no window around each page, which nearly halves the tests' CPU.
CHROMIUMS = ["chromium-headless-shell", "chromium", "chromium-browser"]
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def chromium(*flags):
    """Not for a whole session: Playwright keeps an event loop running in this thread meanwhile."""
    from playwright.sync_api import sync_playwright

    if not (program := next(filter(None, map(shutil.which, CHROMIUMS)), None)):
        pytest.skip("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*FLAGS, *flags])
