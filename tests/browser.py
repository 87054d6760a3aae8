"""Headless Chromium for tests: import both fixtures, `browser` and `page`, and use `page`."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def find_chromium():
    """Return the browser's path, or skip the test; with HORDE_REQUIRE_BROWSER=1, fail it."""
    for name in NAMES:
        if path := shutil.which(name):
            return path
    reason = f"no browser on PATH: looked for {', '.join(NAMES)}"
    if os.environ.get("HORDE_REQUIRE_BROWSER") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


# Not for the whole session: Playwright keeps an event loop running in this thread while it
# lives, and other modules' tests call asyncio.run.
@pytest.fixture(scope="module")
def browser():
    path = find_chromium()
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A fresh page, whose test fails on any uncaught exception or error in the console.

    Chromium itself logs each refused request as an error. A test that causes one on purpose
    adds a piece of that message to `page.expected_errors`.
    """
    context = browser.new_context(viewport={"width": 1440, "height": 1000})
    page = context.new_page()
    page.expected_errors = []
    logged, thrown = [], []
    page.on("console", lambda message: message.type == "error" and logged.append(message.text))
    page.on("pageerror", lambda error: thrown.append(error.stack or error.message))
    yield page
    context.close()
    unexpected = [text for text in logged if not any(e in text for e in page.expected_errors)]
    assert not thrown + unexpected, "\n".join(thrown + unexpected)
