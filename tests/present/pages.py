"""What the tests of pages share."""

import shlex

from tests.conftest import ROOT
from tests.tools import missing


def texts(page, selector):
    if ".node" in selector:  # a graph is unpacked after the rest is shown
        page.wait_for_selector(selector, state="attached")
    return page.locator(selector).all_text_contents()


def run_offered(page, opgraph, folder, ran):
    """Runs each command that the page now shows and that is not among those that `ran`, and returns their words."""
    commands = [shlex.split(text)[1:] for text in texts(page, ".command, .remedy code") if text.startswith("opgraph ")]
    commands = [words for words in commands if words not in ran]
    for words in commands:
        opgraph(*words, cwd=folder)
    return commands


def serious_violations(page):
    if not (axe := ROOT / "node_modules/axe-core/axe.min.js").exists():
        missing("axe-core")
    page.evaluate(axe.read_text())
    found = page.evaluate("axe.run({preload: false})")["violations"]
    return [(own["id"], own["nodes"][0]["html"]) for own in found if own["impact"] in ("serious", "critical")]


def is_inside(page, selector, frame=None):
    """Whether all that the selector finds lies within another element, or else the window."""
    around = page.locator(frame).first.bounding_box() if frame else {"x": 0, "y": 0, **page.viewport_size}
    boxes = [each.bounding_box() for each in page.locator(selector).all()]
    return bool(boxes) and all(
        around[start] - 1 <= box[start] and box[start] + box[size] <= around[start] + around[size] + 1
        for box in boxes
        for start, size in (("x", "width"), ("y", "height"))
    )


def go_back(page):
    """Goes back, and waits until the page has heard of it. Playwright's own method does not."""
    page.evaluate("() => new Promise(done => { addEventListener('popstate', () => done()); history.back(); })")
