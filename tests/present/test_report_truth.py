"""Each cell of an audit's page says what the database and the command say."""

import random
import shutil

import pandas as pd
import pytest

from tests import onnx_models
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, Pir
from tests.present.pages import go_back, is_inside, run_offered, serious_violations, texts
from tests.tools import FULL

SPLIT = """g (float[2, 8] x) => (float[2, 5] y, float[2, 3] z) <int64[2] sizes = {3, 5}> {
    small, large = Split<axis = 1>(x, sizes)  y = Relu(large)  z = Tanh(small) }"""
PRODUCT = "g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"


def at_op(repo, path, op_type):
    program = repo.program(path)
    op = next(op for op in program.ops if op.op_type == op_type)
    row = {"rule": "own", "severity": "error", "program_id": program.program_id, "path": program.path, "message": "m"}
    return repo.report(pd.DataFrame([row | {"op_id": op.op_id}])).html


def table(page):
    page.click("#tabs >> text=Programs")
    titles = texts(page, "thead th")
    rows = (row.locator("th, td").all_text_contents() for row in page.locator("tbody tr:not(.family)").all())
    return {cells[0]: dict(zip(titles, cells, strict=True)) for cells in rows}


def fact(page, name):
    return page.text_content(f".panel dt:text-is('{name}') + dd")


@pytest.fixture
def page_of(visit, opgraph, tmp_path):
    """Opens the page that the command writes, and gives it with what the command printed."""

    def audited(*arguments):
        printed = opgraph("audit", *arguments, "--html", "audit.html", cwd=tmp_path).stdout
        return visit((tmp_path / "audit.html").read_text()), printed

    return audited


def test_a_step_upstream_leads_to_the_result_that_is_read(visit, repo, tmp_path):
    page = visit(at_op(repo, onnx_models.save(tmp_path / "m.onnx", SPLIT), "Relu"))
    assert "float32 2×5" in texts(page, ".node:has-text('Split') .type") or "several results" in texts(page, ".type")
    page.click(".node.centre")
    assert texts(page, "[data-key='source 0'] > *") == ["X", "Split", "float32 2×5"]
    page.click("[data-key='source 0']")
    assert fact(page, "Result") == "large: float32 2×5" and "--to=large" in page.text_content(".panel .command")
    page.click("[data-key='result 0']")
    assert fact(page, "Result") == "small: float32 2×3" and "--to=small" in page.text_content(".panel .command")


def test_steps_upstream_leave_a_function(visit, repo, tmp_path):
    text = """g (float[2] x) => (float[2] y) { t = Tanh(x)  y = own.f(t) }
        <domain: "own", opset_import: ["": 17]> f (a) => (b) { b = Relu(a) }"""
    page = visit(at_op(repo, onnx_models.save(tmp_path / "m.onnx", text, opsets='"": 17, "own": 1'), "Relu"))
    page.click(".node.centre")
    for _ in range(3):
        page.focus("[data-key='source 0']")
        page.keyboard.press("Enter")
        assert page.evaluate("Boolean(document.activeElement.closest('.panel'))")
    assert page.text_content(".panel h3") == "x"


def test_what_is_cut_says_so(visit, repo, tmp_path):
    d = Desc()
    d.op("concat", {"X": [d.feed(f"x{k}") for k in range(408)]}, {"Out": "y"}, note="long " * 100)
    page = visit(at_op(repo, d.save(tmp_path / "m.pdmodel"), "concat"))
    page.click(".node.centre")
    assert fact(page, "note").endswith("… (502 characters in all)")
    page.click(".panel >> text=396 more")
    page.click("[data-key='source 407']")
    assert page.text_content(".panel h3") == "x407"


@pytest.mark.parametrize(
    ("choice", "verdict"),
    [((), "ok"), (("--select", "dead-code"), "not checked"), (("--ignore", "unsupported-op"), "partly checked")],
)
def test_a_target_is_ok_only_if_its_rules_ran(page_of, tmp_path, choice, verdict):
    onnx_models.save(tmp_path / "m.onnx", PRODUCT)
    page, printed = page_of("m.onnx", "--target", "onnxruntime", "--target", "paddle2onnx", *choice)
    (title,) = [title for title in table(page)["m"] if title.startswith("onnxruntime")]
    assert table(page)["m"][title] == verdict and f"m.onnx   {verdict}" in printed


def test_costs_are_at_the_sizes_given_and_say_what_they_lack(page_of, tmp_path):
    opsets, custom = '"": 17, "own": 1', "g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> "
    onnx_models.save(tmp_path / "open.onnx", PRODUCT)
    onnx_models.save(tmp_path / "part.onnx", custom + "{ p = MatMul(x, w)  y = own.Blur(p) }", opsets=opsets)
    onnx_models.save(tmp_path / "none.onnx", custom + "{ p = own.Blur(x)  y = MatMul(p, w) }", opsets=opsets)
    for sizes, macs in (((), "4*n"), (("--dim", "n=100"), "400")):
        rows = table(page_of(".", *sizes)[0])
        assert {name: row["MACs"] for name, row in rows.items()} == {
            "open": macs,
            "part": "at least 8",
            "none": "unknown",
        }


def test_counts_agree_with_the_command(page_of, opgraph, tmp_path):
    for name in ("frozen_batch", "unused_input"):
        shutil.copytree(EXAMPLES / name, tmp_path / "models" / name)
    (tmp_path / "models/empty.pdmodel").touch()
    known = opgraph("audit", "models", "--format", "json", cwd=tmp_path, status=1)
    (tmp_path / "known.json").write_text(known.stdout)
    shutil.copytree(EXAMPLES / "dead_auxiliary_head", tmp_path / "models/dead")
    page, printed = page_of("models", "--baseline", "known.json")
    scope, count = page.text_content("#scope"), len(known.rows)
    assert printed.split(":")[0].split(", ")[1] in scope and "1 note not shown" in scope
    assert f"{count} in the baseline" in scope and f"{count} in the baseline" in printed
    assert page.text_content("#severities .known b") == str(count)
    assert "unreadable-file" in texts(page, ".finding.known code") and "1 file known to be unreadable" in scope
    page.click("#severities .new")
    assert texts(page, ".finding code") == ["dead-code"]
    page, _ = page_of("models", "--baseline", "known.json", "--all")
    assert "not shown" not in page.text_content("#scope") and page.text_content("#severities .note b") == "1"


def test_a_link_keeps_its_finding_or_says_that_it_is_gone(visit, repo):
    page = visit(repo.report(repo.audit(EXAMPLES / "frozen_batch", EXAMPLES / "unused_input")).html)
    page.click(".finding:has-text('unused-input')")
    page.click(".node.centre")
    place, title, node = page.evaluate("location.hash"), page.text_content("#detail h2"), page.text_content(".panel h3")
    visit(repo.report(repo.audit(EXAMPLES)).html, place)
    assert (page.text_content("#detail h2"), page.text_content(".panel h3")) == (title, node)
    visit(repo.report(repo.audit(EXAMPLES / "frozen_batch")).html, place)
    assert "does not have the finding" in page.text_content("#detail")


def test_every_command_that_is_offered_runs(page_of, opgraph, tmp_path):
    for name in ("detached_parameter", "frozen_batch", "dropout_in_training_mode", "unused_input"):
        shutil.copytree(EXAMPLES / name, tmp_path / "my models" / name)
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/plugins.txt").write_text("my_op\n")
    d = Desc()
    d.op(
        "conv2d",
        {"Input": d.feed("x", shape=[1, 2, 4, 4]), "Filter": d.feed("w", shape=[2, 2, 1, 1])},
        {"Output": "y"},
        use_mkldnn=True,
    )
    d.fetch("y")
    d.save(tmp_path / "my models/conv.pdmodel")
    d = Desc()
    d.op("softplus", {"X": d.feed("x")}, {"Out": "y"}, beta=2.0, threshold=20.0)
    d.fetch("y")
    d.save(tmp_path / "my models/softplus.pdmodel")
    page, _ = page_of(
        "my models", "--target", "paddle2onnx", "--target", "paddle-lite", "--target", "lists/plugins.txt"
    )
    ran, remedies = [], set()
    for row in page.locator(".finding").all():
        row.click()
        if "unsupported-op-form" in row.text_content():
            remedies.add(page.text_content(".remedy"))
        if page.locator("dt:text-is('Op')").count():
            page.click(".node.centre")
        assert not any(word in page.text_content(".remedy") for word in ("PROGRAM", "PARAMETER", "VALUE"))
        ran += run_offered(page, opgraph, tmp_path, ran)
    assert {"edit", "prune", "grad", "show"} <= {words[0] for words in ran} and len(remedies) > 1
    assert any("lists/plugins.txt" in words for words in ran)
    assert any(word.startswith("--why=linear") for words in ran for word in words)


def test_a_model_shows_its_versions(visit, repo, tmp_path):
    for count in (1, 2, 3):
        p = Pir()
        for number in range(count):
            p.parameter(f"w{number}", shape=[10])
        p.fetch(p.op("relu", p.data("x")))
        findings = repo.audit(p.save(tmp_path / "net.json"), select="dead-code")
    page, last = visit(repo.report(findings).html), repo.sql("FROM history ORDER BY position").iloc[-1]
    assert page.text_content("#versions h3") == "This model's last 3 versions"
    assert page.locator("#versions canvas").count() == 2 and serious_violations(page) == []
    said = f"Version {last['version']}: {last['parameters']} parameters, 0 errors, 1 warning"
    assert texts(page, "#versions .readout")[1] == said


# Getting around


def test_the_table_is_sorted_searched_and_grouped_and_back_returns_to_its_row(visit, repo):
    page = visit(repo.report(repo.audit(EXAMPLES, target=["paddle2onnx", "paddle-lite", "openvino"])).html)
    page.set_viewport_size({"width": 1280, "height": 420})
    names = list(table(page))
    assert page.eval_on_selector("#zoo", "zoo => zoo.scrollWidth === zoo.clientWidth")
    for is_reversed in (False, True):
        page.click("thead >> text=Program")
        assert list(table(page)) == sorted(names, reverse=is_reversed)
    page.click("tbody tr:last-child button")
    go_back(page)
    assert is_inside(page, "tr[aria-current] button") and texts(page, "tr[aria-current] button") == [min(names)]
    page.check("#by-family")
    assert texts(page, ".family")[0].startswith("The family of ")
    page.fill("#find", "CLASSIFIER_P")
    assert {"classifier_pir", "classifier_program_desc"} <= set(table(page)) < set(names)


@pytest.mark.parametrize("size", [(1280, 800), (375, 700)])
def test_pictures_and_panels_open_in_sight_and_keep_their_zoom(visit, repo, size):
    page = visit(repo.report(repo.audit(EXAMPLES)).html)
    page.set_viewport_size({"width": size[0], "height": size[1]})
    for row in reversed(page.locator(".finding").all()):
        row.click()
        assert texts(page, ".node") and is_inside(page, ".node rect", ".canvas")
    page.click("[aria-label='Zoom in']")
    page.wait_for_selector(".sheet[style*='scale(1.3']")
    page.focus(".node.centre")
    page.keyboard.press("Enter")
    assert is_inside(page, ".panel") and "scale(1.3" in page.get_attribute(".sheet", "style")
    page.click("text=Fit")
    page.wait_for_selector(".sheet[style*='scale(1)']")


def test_few_tabs_lead_to_a_findings_detail(visit, repo):
    page = visit(repo.report(repo.audit(EXAMPLES), notes=True).html)
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "detail"
    page.focus("#rules button")
    page.keyboard.press("ArrowDown")
    assert page.evaluate("document.activeElement.previousElementSibling.tabIndex") == 0


STATE = """() => ['#tabs [aria-current=true]', '.chip', '.finding', '.finding[aria-current]', '.panel:not([hidden])']
    .map(selector => [...document.querySelectorAll(selector)].filter(own => own.offsetParent))
    .map(found => found.map(own => own.textContent))"""
CLICKED = [
    "#severities button",
    ".facets button",
    ".finding",
    ".node",
    ".panel .step",
    ".panel .step",
    ".chip",
    ".clear",
]


@pytest.mark.parametrize("seed", range(4 if FULL else 1))
def test_a_random_walk_sees_the_database_and_back_undoes_each_step(visit, repo, seed):
    findings, chance = repo.audit(EXAMPLES), random.Random(seed)
    types = (
        repo.sql("""
        SELECT programs.name AS program, own.name || if(own.version > 0, '#' || own.version, '') AS value, dtype,
            replace(array_to_string(shape, '×'), '-1', '?') AS shape
        FROM ssa_values AS own JOIN programs USING (program_id)
    """)
        .set_index(["program", "value"])
        .sort_index()
    )
    page, states, checked = visit(repo.report(findings, notes=True).html), [], 0

    def url():
        # Playwright's own `url` lags behind the page.
        return page.evaluate("location.href")

    def state():
        if page.locator("#detail dt:text-is('Op'):visible").count():
            page.wait_for_selector(".node")
        return page.evaluate(STATE)

    def step():
        """Clicks something, or types a letter."""
        while True:
            selector = chance.choice([*CLICKED, *CLICKED[2:6], "#map i", "#tabs button", "tbody button", "#search"])
            if targets := page.locator(f"{selector}:visible").all():
                if selector != "#search":
                    return chance.choice(targets).click()
                if not page.input_value("#search"):
                    return page.fill("#search", chance.choice("aeo"))

    for _ in range(45):
        before = url(), state()
        step()
        if url() != before[0]:
            states.append(before)
        chips, chosen = texts(page, ".chip"), findings
        severities = [chip.lower().removesuffix("s").replace(" ", "-") for chip in chips]
        for column in ("severity", "rule", "program"):
            if wanted := set(findings[column]) & {*chips, *severities}:
                chosen = chosen[chosen[column].isin(wanted)]
        if set(chips) & set(texts(page, "#programs .none .name")):
            chosen = chosen[:0]
        if not page.input_value("#search"):
            assert texts(page, ".finding .message") == list(chosen["message"])
            assert texts(page, ".finding b") == list(chosen["program"])
            assert texts(page, "#filters > span")[0].split()[0] == str(len(chosen))
        if state()[-1] and ": " in (result := fact(page, "Result")):
            name, said = result.split(": ")
            stored = types.loc[[(page.text_content(".finding[aria-current] b"), name)]].iloc[0]
            assert said == f"{stored['dtype']} {stored['shape'] or 'scalar'}"
            checked += 1
    assert len(states) > 30 and checked
    for address, expected in reversed(states):
        go_back(page)
        assert state() == expected, (address, page.url)
