"""Writes a program's stages as models, and a manifest that says how they join."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from analyzer._analyses.pruning.stages import Need, Stage
from analyzer._edit import destinations, saving
from analyzer._edit.inserting import sizes_vector
from analyzer._edit.original import Original
from analyzer._edit.saving import SavedModel
from analyzer._model.arguments import Progress
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.output import Destination
from analyzer._model.paths import PathLike
from analyzer._model.rows import Use
from analyzer._model.text_files import read_text

MANIFEST = "manifest.json"
_MARK = "opgraph_stages"


def plan(original: Original, stages: Sequence[Stage]) -> list[Edit]:
    graph, edits = original.graph, [original.keeping(stage.nodes) for stage in stages]
    inputs = {end.value_id: end.name for end in graph.inputs}
    readers: dict[int, list[Use]] = defaultdict(list)
    for use in graph.uses:
        readers[use.value_id].append(use)
    makers: dict[int, int] = {}  # the stage that gives each value which is passed on or is an output
    reads: list[dict[int, None]] = []
    for stage, edit in zip(stages, edits, strict=True):
        needs = [
            Need(value_id - original.first_value, maker, op_id and op_id - original.first_op)
            for value_id, maker, op_id in stage.needs
        ]
        reads.append(read := dict.fromkeys(need.value_id for need in needs if need.shape_op_id is None))
        makers |= {need.value_id: need.stage for need in needs if need.value_id in read and need.stage is not None}
        for value_id, maker, op_id in needs:
            if op_id is None or value_id in read:
                continue
            # Only its shape is wanted. That follows from what the stage reads anyway, or else is passed in its place.
            shape_id = original.engine.results[op_id][0].value_id
            if not _restate(original, edit, shape_id, readers[shape_id], read):
                if maker is None:
                    read[value_id] = None
                    continue
                read[shape_id], makers[shape_id] = None, maker
                edits[maker].ops.add(op_id)
                edits[maker].values.add(shape_id)
            edit.ops.remove(op_id)
            edit.values.remove(shape_id)
    names: dict[int, str] = {}
    for end in graph.outputs:
        names.setdefault(end.value_id, end.name)
        if end.value_id not in makers:
            holders = [number for number, edit in enumerate(edits) if end.value_id in edit.values]
            makers[end.value_id] = holders[-1] if holders else len(edits) - 1
            reads[-1] |= {} if holders else {end.value_id: None}
    for number, (edit, read) in enumerate(zip(edits, reads, strict=True)):
        edit.inputs = [original.end(id_, inputs.get(id_)) for id_ in sorted(read, key=lambda id_: (id_ in inputs, id_))]
        edit.values |= read.keys() & inputs.keys()
        edit.ops |= {end.value.op_id for end in edit.inputs if end.name and end.value.op_id is not None}
        given = [id_ for id_ in dict.fromkeys([*names, *sorted(makers)]) if makers[id_] == number]
        edit.outputs = [original.end(id_, names.get(id_)) for id_ in given]
        if not given and not read:
            raise OpgraphError(f"stage {number} would only have side effects, and a model needs an output.")
        # One that only has side effects hands an input on.
        edit.outputs = edit.outputs or [original.end(min(read))]
    return edits


def _restate(original: Original, edit: Edit, shape_id: int, uses: list[Use], at_hand: Collection[int]) -> bool:
    """Has the stage's readers of a shape work it out from the tensors at hand, if they can."""
    graph, tensors, dtype = original.graph, original.engine.found.tensors, original.format.size_dtype
    shape, uses = tensors[shape_id], [use for use in uses if use.op_id in edit.ops]
    is_plain = all(
        graph.ops[use.op_id].block_id == 0 and graph.ops[use.op_id].category in ("compute", "pack") for use in uses
    )
    reads_otherwise = any(flow.source_id == shape_id for flow in graph.flows) or any(
        row.value_id == shape_id for rows in (graph.implicit_uses, graph.outputs) for row in rows
    )
    if (
        not is_plain
        or reads_otherwise
        or shape.dtype != dtype
        or len(shape.shape or ()) != 1
        or None in (shape.data or [None])
    ):
        return False
    first_read = min(use.op_id for use in uses)
    shapes = {
        id_: tensors[id_].shape or ()
        for id_ in at_hand
        if (graph.ssa_values[id_].op_id or 0) < first_read and not graph.ssa_values[id_].version
    }
    if vector := sizes_vector(shape.data or (), shapes, dtype):
        edit.operands |= {(use.op_id, use.position): vector for use in uses}
    return bool(vector)


def save(
    original: Original,
    edits: Sequence[Edit],
    facts: Sequence[dict[str, Any]],
    folder: PathLike,
    progress: Progress | None,
) -> list[SavedModel]:
    """`facts` go into each stage's entry. Stages of an earlier split into this folder are removed."""
    manifest_path = Path(folder).expanduser() / MANIFEST
    earlier = _earlier_files(manifest_path)
    models = [destinations.of_model(manifest_path.with_name(f"stage_{k}"), original.format) for k in range(len(facts))]
    others = {own.path: own for model in models for own in model.values()} | {
        path: Destination(path) for path in earlier
    }
    with saving.staging(original, [Destination(manifest_path, _no_manifest), *others.values()]) as create:
        saved = []
        for edit, planned in zip(edits, models, strict=True):
            saved.append(saving.write(original, edit, planned, create)[0])
            if progress:
                progress(len(saved), len(edits))
        manifest = _manifest(original, edits, saved, facts)
        create(manifest_path).write(json.dumps(manifest, indent=1).encode() + b"\n")
    saving.store(original, saved)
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
    try:
        names = {name for stage in read_manifest(manifest_path)["stages"] for name in stage["files"]}
    except (OpgraphError, LookupError, TypeError):
        return []
    # One that is newer than the manifest has been replaced by something else.
    written = manifest_path.stat().st_mtime_ns
    listed = (path for path in sorted(manifest_path.parent.glob("stage_*")) if path.name in names)
    return [path for path in listed if path.lstat().st_mtime_ns <= written]


def _no_manifest(path: Path) -> str | None:
    try:
        read_manifest(path)
    except OpgraphError:
        return "it exists, and is not the manifest of a split"
    return None


def _manifest(
    original: Original, edits: Sequence[Edit], saved: Sequence[SavedModel], facts: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    graph = original.graph
    sources: dict[int, dict[str, Any]] = {end.value_id: {"stage": None, "name": end.name} for end in graph.inputs}
    stages = []
    for number, (edit, model, own) in enumerate(zip(edits, saved, facts, strict=True)):
        fed = zip(model.inputs, edit.inputs, strict=True)
        stages.append(
            {"stage": number, "path": model.files[0].name}
            | {"inputs": [{"name": name, "from": sources[end.value.value_id]} for name, end in fed]}
            | {"outputs": model.outputs, **own, "files": [path.name for path in model.files]}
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
