"""The cookbook's search for an unfused attention or layer norm, on real exports."""

from tests import oracle
from tests.docs import code_blocks


def unfused(repo):
    """What the cookbook's query finds in each file that has anything, as a count by what it is."""
    (query,) = (block for block in code_blocks("docs/guides/cookbook.md", "sql") if "'layer norm'" in block)
    paths, answer = dict(repo.rows("SELECT program_id, path FROM files").rows), {}
    for program_id, _, what, places in repo.rows(query).rows:
        answer.setdefault(paths[program_id], {})[what] = places
    return answer


def test_paddles_exports_in_all_three_formats(repo, tmp_path):
    has = {"attention": {"attention": 1}, "norm_by_hand": {"layer norm": 1}, "norm_with_rsqrt": {"layer norm": 1}}
    steps = {}
    for version in oracle.VERSIONS:
        names = oracle.call(version, "spelled_out.export", folder=tmp_path / version)
        steps |= {f"{tmp_path / version / name}{oracle.SUFFIX[version]}": name for name in names}
    in_pir = [path for path in steps if path.endswith(".json")]
    converted = oracle.call("3.3.1", "every_layer.to_onnx", paths=in_pir, folder=tmp_path, opset=13)
    expected = {path: has[name] for path, name in steps.items() if name in has}
    has["norm_op"] = {"layer norm": 1}  # opset 13 has no such op, so the converter spells it out
    expected |= {path: has[name] for path, name in zip(converted, names, strict=True) if name in has}
    repo.ingest(*steps, *converted)
    assert unfused(repo) == expected


def test_torchs_exports(repo):
    attentions = {"bert": 2, "gpt2": 1, "llama": 2, "t5": 3, "vit": 2, "whisper": 3, "detr": 3}
    repo.ingest(paths := oracle.torch_exports())
    models = {str(path): path.name.partition(".")[0] for path in paths}
    expected = {path: {"attention": attentions[m]} for path, m in models.items() if m in attentions}
    # At a fixed batch the decoder's first attention reads only constants, and this exporter folds it away.
    expected |= {path: {"attention": 2} for path in expected if path.endswith("detr.dynamo.2.onnx")}
    assert unfused(repo) == expected


def test_the_corpus(corpus_repo):
    """Its text recognizers have two attentions each, and their layer norms are single ops."""
    answer = unfused(corpus_repo)
    recognizers = [path for path in answer if "ocrv4_mobile_rec" in path or "ocrv5_mobile_rec" in path]
    assert len(recognizers) >= 5 and all(answer[path] == {"attention": 2} for path in recognizers)
    assert [path for path in answer if "rec" not in path and "slanet" not in path] == []
