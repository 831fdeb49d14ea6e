import shutil
import zlib

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import ROOT
from tests.tools import FULL, missing


def pytest_generate_tests(metafunc):
    """Every test runs in Chromium, and by default one in nine in Firefox too."""
    if "browser" in metafunc.fixturenames:
        in_firefox = FULL or zlib.crc32(metafunc.function.__name__.encode()) % 9 == 0
        metafunc.parametrize("browser", ["chromium", "firefox"][: 1 + in_firefox], indirect=True, scope="module")


@pytest.fixture(scope="module")
def browser(request):
    chromium, firefox = shutil.which("chromium"), ROOT / ".venvs/firefox/bin/firefox"
    if chromium is None:
        missing("chromium")
    if request.param == "firefox" and not firefox.exists():
        pytest.skip("Firefox could not be installed; `make test` needs micromamba for that")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=chromium)
        else:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page offline, and fails the test if the page logs an error or asks for anything else."""
    context = browser.new_context(offline=True, viewport={"width": 1440, "height": 900})
    context.set_default_timeout(8000)
    page, problems, path = context.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.partition("#")[0] == path.as_uri() or problems.append(request.url))

    def open_page(html, place=""):
        path.write_text(html, encoding="utf-8")
        if place:  # If only the hash changes, nothing loads, and Playwright waits in vain for that in Firefox.
            page.goto("about:blank")
        page.goto(path.as_uri() + place)
        return page

    yield open_page
    context.close()
    assert problems == []
