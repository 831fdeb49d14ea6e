"""Writes a program's stages as models, and a manifest that says how they join."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from analyzer._model.arguments import Progress
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.output import Destination
from analyzer._model.paths import PathLike
from analyzer._model.text_files import read_text
from analyzer._saving import destinations, model_files
from analyzer._saving.model_files import SavedModel
from analyzer._saving.original import Original

MANIFEST = "manifest.json"
_MARK = "opgraph_stages"


def save(
    original: Original,
    edits: Sequence[Edit],
    facts: Sequence[dict[str, Any]],
    folder: PathLike,
    progress: Progress | None,
) -> list[SavedModel]:
    """Writes each stage as a model in `folder`, with the manifest beside them.

    `facts` go into each stage's entry. Stages of an earlier split into this folder are removed.
    """
    manifest_path = Path(folder).expanduser() / MANIFEST
    earlier = _earlier_files(manifest_path)
    prefixes = [manifest_path.with_name(f"stage_{number}") for number in range(len(facts))]
    ownership = destinations.Ownership(original.database, also_ours=earlier)
    models = [destinations.of_model(prefix, original.format, ownership) for prefix in prefixes]
    # The user did not choose these names, so only an earlier split's files are replaced.
    others = {
        model_file.path: Destination(model_file.path, _no_stage) for model in models for model_file in model.values()
    }
    others |= {path: Destination(path) for path in earlier}
    with model_files.staging(original, [Destination(manifest_path, _no_manifest), *others.values()]) as create:
        saved = []
        for edit, planned in zip(edits, models, strict=True):
            saved.append(model_files.write(original, edit, planned, create, ownership)[0])
            if progress:
                progress(len(saved), len(edits))
        manifest = _manifest(original, edits, saved, facts)
        create(manifest_path).write(json.dumps(manifest, indent=1).encode() + b"\n")
    model_files.store(original, saved)
    return saved


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(read_text(path))
    except (ValueError, RecursionError):
        manifest = None
    if not isinstance(manifest, dict) or _MARK not in manifest:
        raise OpgraphError(f"{path} is no manifest that `opgraph split` wrote.")
    return manifest


def _earlier_files(manifest_path: Path) -> list[Path]:
    """The files that an earlier split wrote beside this manifest, and that have not changed since."""
    try:
        names = {name for stage in read_manifest(manifest_path)["stages"] for name in stage["files"]}
    except (OpgraphError, LookupError, TypeError):
        return []
    # One that is newer than the manifest has been replaced by something else.
    written = manifest_path.stat().st_mtime_ns
    listed = (path for path in sorted(manifest_path.parent.glob("stage_*")) if path.name in names)
    return [path for path in listed if path.lstat().st_mtime_ns <= written]


def _no_stage(_: Path) -> str:
    return f"it exists, and is no stage that a {MANIFEST} beside it lists"


def _no_manifest(path: Path) -> str | None:
    try:
        read_manifest(path)
    except OpgraphError:
        return "it exists, and is not the manifest of a split"
    return None


def _manifest(
    original: Original, edits: Sequence[Edit], saved: Sequence[SavedModel], facts: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    """The manifest's content: each stage's files, inputs and outputs, and where each input and output comes from."""
    graph = original.graph
    sources: dict[int, dict[str, Any]] = {end.value_id: {"stage": None, "name": end.name} for end in graph.inputs}
    stages = []
    for number, (edit, model, stage_facts) in enumerate(zip(edits, saved, facts, strict=True)):
        fed = zip(model.inputs, edit.inputs, strict=True)
        stages.append(
            {"stage": number, "path": model.files[0].name}
            | {"inputs": [{"name": name, "from": sources[end.value.value_id]} for name, end in fed]}
            | {"outputs": model.outputs, **stage_facts, "files": [path.name for path in model.files]}
            | {"source_ops": sorted(graph.ops[id_].position for id_ in edit.ops if not graph.ops[id_].block_id)}
        )
        given = zip(model.outputs, edit.outputs, strict=True)
        sources |= {end.value.value_id: {"stage": number, "name": name} for name, end in given}
    return {
        _MARK: 1,
        "source": {"name": original.program.name, "sha256": original.program.sha256},
        "inputs": [end.name for end in graph.inputs],
        "outputs": [{"name": end.name, "from": sources[end.value_id]} for end in graph.outputs],
        "stages": stages,
    }
