"""Takes docs/report.png, a screenshot of the report on examples/. Needs Playwright, and `chromium` on PATH.

python -m scripts.report_picture
"""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from analyzer import Repository

ROOT = Path(__file__).parent.parent


def main() -> None:
    with Repository(":memory:") as repository:
        report = repository.report(repository.audit(ROOT / "examples"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 1360, "height": 800})
        page.set_content(report.html)
        page.click(".finding:has-text('training-mode-op')")
        page.screenshot(path=ROOT / "docs" / "report.png")


if __name__ == "__main__":
    main()
