import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import lacking

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or lacking("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, request):
    """A desktop's, unless the test's parameter says otherwise. Any script error fails the test."""
    options = {"viewport": {"width": 1280, "height": 900}} | getattr(request, "param", {})
    page, errors = browser.new_page(**options), []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    yield page
    page.close()
    assert not errors
