import json
import re
import shutil

import pandas as pd
import pytest

from analyzer import OpgraphError, Repository
from tests import onnx_models
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, Pir
from tests.present.pages import go_back, serious_violations, texts

NAMES = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror='window.ran=1'>",
    '"quoted" & {braced} <!--',
    "\x1b[31mred\u202e",
    "=SUM(A1:A9)",
]


@pytest.fixture(scope="module")
def examples(tmp_path_factory, empty_database):
    """The findings on examples/, and their report as a read-only repository writes it."""
    path = shutil.copy(empty_database, tmp_path_factory.mktemp("report") / "examples.duckdb")
    with Repository(path) as repo:
        findings = repo.audit(EXAMPLES)
    with Repository(path, read_only=True) as repo:
        return findings, repo.report(findings)


def overview(page, name):
    counts = [int(count.replace(",", "")) for count in texts(page, f"#{name} .count")]
    return dict(zip(texts(page, f"#{name} .name"), counts, strict=True))


def finding_on(program, **columns):
    row = {"rule": "own", "severity": "error", "program_id": program.program_id, "path": program.path, "message": "m"}
    return {**row, **columns}


def test_the_overview_counts_what_the_audit_found(visit, examples):
    findings, report = examples
    page = visit(report.html)
    findings = findings[findings["severity"].isin(["error", "warning"])]
    failing = findings[findings["severity"] == "error"]["path"].nunique()
    assert texts(page, "h1") == [f"{failing} of 11 programs have errors"]
    assert overview(page, "rules") == findings["rule"].value_counts().to_dict()
    by_program = overview(page, "programs")
    assert len(by_program) == page.locator("#map i").count() == 11
    assert {name: n for name, n in by_program.items() if n} == findings["program"].value_counts().to_dict()
    assert texts(page, ".finding .message") == list(findings["message"])


def test_filters_combine_and_come_off(visit, examples):
    findings, report = examples
    page = visit(report.html)
    page.click("#severities .warning")
    assert page.locator(".finding").count() == (findings["severity"] == "warning").sum()
    page.click("#rules >> text=dead-code")
    assert texts(page, ".finding b") == ["dead_auxiliary_head"]
    page.fill("#search", "no such thing")
    assert texts(page, "#list") == ["No finding matches these filters."]
    page.fill("#search", "")
    for _ in range(2):
        page.locator(".chip").first.click()
    assert page.locator(".finding").count() == findings["severity"].isin(["error", "warning"]).sum()
    page.fill("#search", "FROZEN_batch reshape2")
    assert texts(page, ".finding code") == ["frozen-dynamic-dim"]


def test_a_finding_shows_the_graph_around_it(visit, examples):
    page = visit(examples[1].html)
    page.click(".finding:has-text('training-mode-op')")
    assert texts(page, ".node.centre text")[0] == "dropout"
    above, centre, below = (
        page.locator(".node", has=page.locator(f"text='{name}'")).bounding_box()["y"]
        for name in ("flatten_contiguous_range", "dropout", "matmul_v2")
    )
    assert above < centre < below
    assert "dropout_in_training_mode/model.pdmodel" in texts(page, "dd")[0]
    page.click(".finding:has-text('dead-code')")
    assert len(texts(page, ".node.dead.centre")) == 1


def test_the_keyboard_moves_through_findings(visit, examples):
    findings, report = examples
    page = visit(report.html)
    for key in ("ArrowUp", "ArrowDown", "ArrowDown", "ArrowUp", "/"):
        page.keyboard.press(key)
    assert texts(page, "#detail .message") == [findings["message"][1]]
    assert page.evaluate("document.activeElement.id") == "search"


@pytest.mark.parametrize("width", [320, 375, 900, 1440])
def test_nothing_sticks_out_sideways(visit, examples, width):
    page = visit(examples[1].html)
    page.set_viewport_size({"width": width, "height": 800})
    for tab in ("Programs", "What was checked", "Findings"):
        page.click(f"#tabs >> text={tab}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    texts(page, ".node")
    page.wait_for_timeout(50)
    scale = "node => node.getScreenCTM().a * parseFloat(getComputedStyle(node).fontSize)"
    before = page.eval_on_selector(".node .type", scale)
    page.click("[aria-label='Zoom in']")
    page.wait_for_timeout(400)
    assert 8.5 < before < page.eval_on_selector(".node .type", scale)


def test_the_page_does_not_say_where_the_files_were(examples):
    assert str(EXAMPLES.parent) not in examples[1].html


def test_it_works_inside_a_notebook(visit, examples):
    frame = visit(examples[1]._repr_html_()).frame_locator("iframe")
    frame.locator("#rules >> text=dead-code").click()
    assert frame.locator(".finding").count() == 1


def test_boxes_never_overlap_around_any_op_of_a_loop_or_branch(visit, repo, tmp_path):
    p = Pir()
    x, go = p.data("x"), p.data("go", "bool")
    picked = p.branch(go, lambda: [p.op("sin", x)], lambda: [p.op("add", x, p.parameter("w"))])
    p.fetch(p.op("add", x, p.loop(go, [picked], lambda value: [go, p.op("multiply", value, picked)])))
    programs = repo.program(p.save(tmp_path / "p.json")), repo.program(EXAMPLES / "detached_parameter/model.pdmodel")
    rows = [finding_on(program, op_id=op.op_id) for program in programs for op in program.ops if op.kind != "yield"]
    page = visit(repo.report(pd.DataFrame(rows)).html)
    for _ in rows:
        assert len(texts(page, ".node.centre")) == 1
        boxes = page.eval_on_selector_all(".node rect", "all => all.map(box => box.getBoundingClientRect().toJSON())")
        for index, a in enumerate(boxes):
            for b in boxes[:index]:
                assert (
                    a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]
                )
        page.keyboard.press("ArrowDown")


def test_names_stay_text(visit, repo, tmp_path):
    d = Desc()
    for name in NAMES:
        d.op(name, {"X": d.feed(name)}, {"Out": "y"}, op_namescope=name)
    program = repo.program(d.save(tmp_path / "<b>'bold'.pdmodel"))
    ops = [op for op in program.ops if op.op_type in NAMES]
    rows = [finding_on(program, rule=op.op_type, message=op.op_type, layer=op.layer, op_id=op.op_id) for op in ops]
    rules = pd.DataFrame({"rule": NAMES, "title": NAMES, "remedy": NAMES})
    report = repo.report(pd.DataFrame(rows), rules=rules, title=NAMES[0])
    assert "\x1b" not in report.html
    page = visit(report.html)
    assert page.title() == NAMES[0]
    for name in NAMES:
        shown = name.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
        assert texts(page, "#detail h2") == texts(page, "#detail .message") == [shown]
        assert texts(page, ".node.centre title")[0].startswith(shown)
        assert shown in texts(page, "dd")
        page.keyboard.press("ArrowDown")
    assert texts(page, "#programs .name") == ["<b>'bold'"]
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 3]


def test_a_thousand_programs_are_listed_a_page_at_a_time(visit, repo, tmp_path):
    for number in range(1000):
        p = Pir()
        p.fetch(p.op("relu", p.op("sin", p.data("x", shape=[number + 1]))))
        p.save(tmp_path / "models" / f"net_{number:04}.json")
    repo.ingest(tmp_path / "models", workers=1)
    findings = repo.sql("""
        SELECT 'rule-' || n AS rule, ['error', 'warning', 'note'][n % 3 + 1] AS severity, program_id, path,
            op_type || ' is wrong' AS message, op_id
        FROM ops JOIN files USING (program_id), range(5) AS rules (n)
    """)
    page = visit(repo.report(findings).html)
    assert texts(page, "h1") == ["1,000 of 1,000 programs have errors"]
    assert texts(page, "#filters") == ["20,000 findings"]
    assert page.evaluate("document.querySelectorAll('*').length") < 3000
    assert page.eval_on_selector("#map", "map => map.scrollHeight === map.clientHeight")
    page.click("#list .more")
    page.click("#programs .more")
    assert (page.locator(".finding").count(), len(overview(page, "programs"))) == (200, 1000)
    page.fill("#search", "net_0987")
    assert overview(page, "programs") == {"net_0987": 20}
    assert "input float32 988" in texts(page, ".node .type")


@pytest.mark.filterwarnings("ignore::analyzer.UnreadableWarning")
def test_unreadable_files_are_in_the_headline_and_can_be_searched(visit, repo, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/empty.pdmodel").touch()
    assert texts(visit(repo.report(repo.audit(tmp_path / "models")).html), "h1") == ["1 file could not be read"]
    repo.ingest(EXAMPLES / "unused_input")
    page = visit(repo.report(repo.audit(tmp_path / "models", "unused_input")).html)
    assert texts(page, "h1") == ["1 of 1 program has warnings, and 1 file could not be read"]
    for words, rule in (("empty.pdmodel", "unreadable-file"), ("affects no output", "unused-input")):
        page.fill("#search", words)
        assert texts(page, ".finding code") == [rule]
    page.click("#severities .error")
    page.click("text=Clear all")
    assert page.locator(".finding").count() == 2 and page.input_value("#search") == ""


def test_equal_files_and_equal_folders_are_told_apart(visit, repo, tmp_path, monkeypatch):
    for folder in ("a/net", "b/net", "copy"):
        shutil.copytree(EXAMPLES / "frozen_batch", tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    page = visit(repo.report(repo.audit("a", "b", "copy")).html)
    assert sorted(texts(page, ".finding b")) == ["a/net/model.pdmodel", "b/net/model.pdmodel", "copy"]


def test_the_zoo_is_worst_first_with_reasons_targets_and_what_is_known(visit, repo):
    baseline = repo.audit(EXAMPLES / "frozen_batch", target="paddle2onnx")
    page = visit(repo.report(repo.audit(EXAMPLES, target="paddle2onnx", baseline=baseline, accepted=True)).html)
    assert "Known. " in texts(page, ".finding.known .message")[0] and page.locator("#map .known").count() == 1
    page.click("#tabs >> text=Programs")
    rows = {
        row.locator("th").text_content(): row.locator("td").all_text_contents()
        for row in page.locator("tbody tr").all()
    }
    assert next(iter(rows)) == "detached_parameter" and "No gradient" in rows["detached_parameter"][0]
    assert rows["frozen_batch"][1:3] == ["0", "fails, known"] and rows["classifier_pir"][4] == "classifier_pir"
    page.click("#tabs >> text=What was checked")
    assert all(words in texts(page, "#checked")[0] for words in ("paddle2onnx", "export-drift", "It needs --against."))


def test_a_lost_gradient_is_drawn_with_its_parameters_and_no_others(visit, examples):
    page = visit(examples[1].html)
    page.click(".finding:has-text('parameter-without-gradient')")
    assert (
        sorted(texts(page, ".node.lost title"))
        == sorted(texts(page, ".node.parameter title"))
        == ["linear_0.b_0", "linear_0.w_0"]
    )
    assert texts(page, ".node.centre title") == ["share_data"]


def test_a_list_that_ends_in_more_can_be_opened(visit, repo, tmp_path):
    p = Pir()
    for number in range(80):
        p.parameter(f"w{number}")
    p.fetch(p.op("relu", p.data("x")))
    page = visit(repo.report(repo.audit(p.save(tmp_path / "p.json"), select="dead-code")).html)
    page.click("text=All 80 parameters")
    page.click("#named >> text=w79")
    assert page.text_content(".panel h3") == "w79"


def test_an_op_shows_its_facts_and_a_way_upstream_and_the_address_keeps_the_view(visit, examples):
    page = visit(examples[1].html)
    page.click("#rules >> text=training-mode-op")
    page.click(".node.centre")
    assert all(words in page.text_content(".panel") for words in ("dropout_prob", "opgraph prune", "float32"))
    while (title := page.text_content(".panel h3")) != "conv2d":
        page.click("[data-key='source 0']")
        page.wait_for_function("title => document.querySelector('.panel h3').textContent !== title", arg=title)
    page.reload()
    assert page.text_content(".panel h3") == "conv2d" and "MACs" in page.text_content(".panel")
    page.click("[data-key='source 0']")
    page.wait_for_selector(".panel >> text=Range")
    go_back(page)
    page.wait_for_selector(".panel h3 >> text=conv2d")
    assert texts(page, ".chip") == ["training-mode-op"]


def test_help_is_for_the_files_format(visit, repo, tmp_path):
    text = "g (float[n] x) => (float[2] y) <int64[1] s = {2}> { y = Reshape(x, s) }"
    page = visit(repo.report(repo.audit(onnx_models.save(tmp_path / "m.onnx", text), EXAMPLES / "frozen_batch")).html)
    remedies = {}
    for row in page.locator(".finding").all():
        row.click()
        remedies[row.locator("b").text_content()] = texts(page, ".remedy")[0]
        assert "`" not in texts(page, "#detail")[0] and "--fix frozen-dynamic-dim" in texts(page, ".command")[0]
    assert "paddle" in remedies["frozen_batch"] and "paddle" not in remedies["m"].lower()
    assert "Silent where" in texts(page, "details")[0]


@pytest.mark.parametrize("width", [375, 1440])
def test_focus_and_the_list_stay_where_they_are(visit, examples, width):
    page = visit(examples[1].html)
    page.set_viewport_size({"width": width, "height": 600})
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.classList.contains('finding')")
    for _ in range(2):
        page.focus("#rules [data-key='dead-code']")
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.dataset.key") == "dead-code"
    (row := page.locator(".finding").nth(4)).scroll_into_view_if_needed()
    before = row.bounding_box()
    row.click()
    texts(page, ".node")
    assert row.bounding_box() == before


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_serious(visit, examples, scheme):
    page = visit(examples[1].html)
    page.emulate_media(color_scheme=scheme)
    page.click(".node.centre")
    for tab in ("Findings", "Programs", "What was checked"):
        page.click(f"#tabs >> text={tab}")
        assert serious_violations(page) == []


def test_an_empty_database(visit, repo):
    assert texts(visit(repo.report().html), "#list") == ["Nothing was found."]


def test_a_baseline_makes_findings_new(visit, repo):
    baseline = repo.audit(EXAMPLES / "frozen_batch")
    page = visit(repo.report(repo.audit(baseline=baseline)).html)
    assert texts(page, "h1") == ["No new errors or warnings in 1 program"] and page.locator("#map .known").count() == 1


def test_findings_of_another_database_are_refused(repo, examples):
    repo.ingest(EXAMPLES / "unused_input")
    with pytest.raises(OpgraphError, match="Audit this database again"):
        repo.report(examples[0].assign(program_id=1))
    with pytest.raises(OpgraphError, match="lack the columns message"):
        repo.report(examples[0].drop(columns="message"))


def test_the_command(opgraph, tmp_path):
    found = opgraph("audit", EXAMPLES / "frozen_batch", "--html", tmp_path / "out/audit.html", "--format", "json")
    data = re.search(r'type="application/json">(.*)</script>', (tmp_path / "out/audit.html").read_text())
    assert len(json.loads(data[1])["findings"]) == sum(row["severity"] != "note" for row in found.rows) > 0
