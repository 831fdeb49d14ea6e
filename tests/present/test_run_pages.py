"""The pages of a run, a comparison and a trace."""

import numpy as np
import pytest

from analyzer import OpgraphError, Repository
from tests import onnx_models, oracle
from tests.conftest import EXAMPLES
from tests.present.pages import go_back, is_inside, run_offered, serious_violations, texts

MODEL = """g (float[2, 4] x) => (float[2, 4] y) {{
    a = Abs(x)  b = {middle}(a)  c = Sqrt(b)  clean = Sigmoid(a)  d = Add(c, clean)  y = Exp(d) }}"""


def model(folder, middle):
    return onnx_models.save(folder / f"{middle.lower()}.onnx", MODEL.format(middle=middle))


def assert_sound_page(page):
    for scheme, width in (("light", 1280), ("dark", 340)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert serious_violations(page) == [] and page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_run_shows_its_origin_the_way_to_the_output_and_its_times(visit, opgraph, tmp_path):
    np.savez(tmp_path / "feed.npz", x=np.full((2, 4), 2, "float32"))
    opgraph("run", model(tmp_path, "Neg").name, "--feed", "feed.npz", "--html", "run.html", cwd=tmp_path, status=1)
    page = visit((tmp_path / "run.html").read_text())
    assert str(tmp_path) not in page.content()
    assert page.text_content("h1") == "The numbers stop being finite at Sqrt"
    assert texts(page, "#path .step") == ["Sqrt", "→ Add", "→ y"]
    assert sorted(texts(page, ".node.op.lost title")) == ["Add", "Exp", "Sqrt"] and page.locator(".bar-row").count()
    page.click("#path >> text=Add")
    assert page.text_content(".readout") == "d (Add): 8 NaN"
    page.click(".u-over", position={"x": page.locator(".u-over").bounding_box()["width"] * 2.5 / 7, "y": 50})
    page.wait_for_selector(".node.centre:has-text('Neg')")
    page.click(".node.centre")
    assert page.text_content("dt:text-is('In this run') + dd") == "-2 to -2"
    assert run_offered(page, opgraph, tmp_path, [])
    assert_sound_page(page)
    for _ in range(3):
        go_back(page)
    page.wait_for_selector(".node.centre:has-text('Sqrt')")


def test_a_comparison_shows_both_graphs_at_an_origin(visit, opgraph, tmp_path):
    old, new = (model(tmp_path, name).name for name in ("Tanh", "Softsign"))
    opgraph("compare", old, new, "--by", "layer", "--html", "compare.html", cwd=tmp_path, status=1)
    page = visit((tmp_path / "compare.html").read_text())
    assert page.text_content("h1") == "The models part at Tanh"
    page.click("#origins .finding")
    assert texts(page, ".node.centre title") == ["Tanh", "Softsign"] and is_inside(page, ".node.centre")
    left, right = (box.bounding_box() for box in page.locator("figure").all())
    assert left["x"] + left["width"] < right["x"] and left["y"] == right["y"]
    page.locator(".node.centre").last.click()
    assert texts(page, ".panel h3") == ["Softsign"] and run_offered(page, opgraph, tmp_path, [])[0][1] == new
    assert texts(page, ".bars h2") == ["Own error by layer", "Time by layer"]
    assert_sound_page(page)


def test_sound_models_in_a_notebook(visit, repo, tmp_path):
    path = model(tmp_path, "Relu")
    for rows, headline in ((repo.run(path, by="op"), "No NaN"), (repo.compare(path, path), "The models agree")):
        frame = visit(repo.report(rows)._repr_html_()).frame_locator("iframe")
        assert frame.locator("h1").text_content().startswith(headline)
        frame.locator(".u-over").click()
        frame.locator(".node.centre").first.wait_for()
    repo.remove_runs(rows.attrs["run"])
    with pytest.raises(OpgraphError, match="does not hold the run"):
        repo.report(rows)


def test_a_trace_shows_gradient_norms_by_layer(visit, opgraph, db, tmp_path):
    norms = oracle.call("torch", "torch_steps.step_with_a_cut", db=db)
    opgraph("grad", "step", "--html", tmp_path / "step.html")
    page = visit((tmp_path / "step.html").read_text())
    assert page.text_content("h1") == "Gradients reach 4 of 6 trainable parameters"
    shown = dict(zip(texts(page, ".bar-row .name"), map(float, texts(page, ".amount")), strict=True))
    assert shown == pytest.approx(norms, rel=0.01) and texts(page, ".node.centre title") == ["detach"]
    assert_sound_page(page)
    with Repository(db) as repo, pytest.raises(OpgraphError, match="no trace of a backward pass"):
        repo.report(repo.program(EXAMPLES / "frozen_batch"))


def test_pages_with_nothing_to_plot_or_no_op_to_blame(visit, repo, tmp_path):
    whole = onnx_models.save(tmp_path / "whole.onnx", "g (int64[2] x) => (int64[2] y) { y = Neg(x) }")
    assert visit(repo.report(repo.run(whole)).html).text_content("h1").startswith("No NaN")
    page = visit(repo.report(repo.run(model(tmp_path, "Relu"), {"x": np.full((2, 4), np.nan)})).html)
    assert page.text_content("h1").endswith("at x") and texts(page, ".node.centre title") == ["x"]
    text = "g (float[8] a, float[8] b) => (float[8] y) {{ t = Tanh({})  y = Sub(t, {}) }}"
    old, new = (onnx_models.save(tmp_path / f"{order}.onnx", text.format(*order)) for order in ("ab", "ba"))
    page = visit(repo.report(repo.compare(old, new)).html)
    assert "swapped" in page.text_content("#origins") and texts(page, ".node.centre title") == ["a", "b"]
