"""Headless Chromium for tests of pages. A folder's conftest.py imports both fixtures."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
NARROW = {**PHONE, "viewport": {"width": 320, "height": 640}}
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--mute-audio"]
expect.set_options(timeout=20_000)  # Audio plays in real time, and slower on a busy machine.


@pytest.fixture(scope="module")
def chromium():
    """The browser that MISHEAR_TEST_BROWSER names, or the chromium on PATH.

    It lasts for one file: Playwright leaves an event loop running, which other tests must not meet.
    """
    path = shutil.which(os.environ.get("MISHEAR_TEST_BROWSER", "chromium"))
    if path is None:
        pytest.skip("needs chromium on PATH, or a browser in MISHEAR_TEST_BROWSER")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Opens an address in a new profile. A script's error, or a dialog, fails the test."""
    contexts, faults = [], []

    def open_at(url, device=DESKTOP, **options):
        contexts.append(chromium.new_context(**device, **options))
        contexts[-1].on("weberror", lambda fault: faults.append(fault.error))
        contexts[-1].on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page = contexts[-1].new_page()
        page.goto(url)
        return page

    yield open_at
    for context in contexts:
        context.close()
    assert faults == []


def fits_its_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def off_screen(page, selector):
    """The texts of the elements that reach past the right edge, or past their own box."""
    return page.locator(selector).evaluate_all(
        """(all, width) => all.filter((each) => each.getBoundingClientRect().right > width
            || each.scrollWidth > each.clientWidth + 1).map((each) => each.textContent)""",
        page.viewport_size["width"],
    )
