import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

PHONE = 390


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None and "CI" not in os.environ:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a report on a phone's screen, and in the end asserts that it was quiet and fitted the width."""
    page, noise = browser.new_page(viewport={"width": PHONE, "height": 700}), []
    page.on(
        "request",
        lambda request: request.url.startswith("data:") or request.is_navigation_request() or noise.append(request.url),
    )
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda each: noise.append(each))
    yield lambda path: page.goto(Path(path).resolve().as_uri()) and page
    assert not noise and page.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert page.evaluate("[...document.images].every((each) => each.naturalWidth > 0 && each.alt)")
    assert page.evaluate("[...document.images].every((each) => each.getBoundingClientRect().right <= innerWidth)")
    page.close()
