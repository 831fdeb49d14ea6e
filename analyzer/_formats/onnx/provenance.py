"""What exporters leave in a file about its making: layer paths, stack traces, versions and external data."""

import re
from collections.abc import Iterator
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from analyzer._formats.onnx import syntax
from analyzer._formats.onnx.syntax import text
from analyzer._model.rows import Property

# Python's frames, and TorchScript's.
_FRAME = re.compile(r'File "([^"\n]*)", line (\d+)|^([^\s(][^\n(]*\.py)\((\d+)\): ', re.MULTILINE)
_LIBRARY_FILE = re.compile(r"[/\\](site|dist)-packages[/\\]|[/\\]lib[/\\]python\d|^<")
_MODEL_FILE = re.compile(r"[/\\]models[/\\]")
_LOCAL_PATH = re.compile(r"/|~|[A-Za-z]:[/\\]|\\\\")
# Outside a call stack, a path cannot be told from a layer's, such as `/encoder/Conv`, unless it is in a home folder or
# ends in the name of a file of code, settings or weights.
_STEP = r"""[^\s/\\"'<>|:;,()\[\]{}]+"""
_HOME = "|".join(
    [
        rf"/(?:home|Users)/{_STEP}",
        rf"/root(?=/\.|/{_STEP}/|/{_STEP}\.[a-z]+\b)",
        r"""[A-Za-z]:[/\\]+Users[/\\]+[^/\\\n"']+""",
    ]
)
_FILE_SUFFIX = r"(?:py|ipynb|ya?ml|json|toml|cfg|txt|pth?|ckpt|onnx|safetensors|h5|pb|bin)"
_USERS_PATH = re.compile(
    rf"(?<![\w./\\:~-])(?:{_HOME}|(?:[A-Za-z]:)?(?=(?:[/\\]+{_STEP}){{2,}}\.{_FILE_SUFFIX}\b))(?:[/\\]+(?P<name>{_STEP}))*"
)


def layer(node: NodeProto) -> str | None:
    """The path of the layer that made a node, from the scopes that PyTorch records or else from its name.

    The node `/encoder/layer.0/MatMul` gives `/encoder/layer.0/`.
    """
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes" and (scopes := re.findall("'([^']*)'", text(entry.value))[:-1]):
            # Each scope is a whole dotted path. As in the other exporter, an index stays with its list's name.
            steps = re.sub(r"\.(?!\d+(\.|$))", "/", scopes[-1])
            return f"/{steps}/" if steps else None
    folder = text(node.name).rpartition("/")[0].strip("/")
    return f"/{folder}/" if folder else None


def source(node: NodeProto) -> str | None:
    """The `file:line` that made a node, from its stack trace.

    It is the innermost frame of the model's code: outside the framework, and if possible outside libraries.
    """
    frames = [frame for note in _notes(node) for frame in _frames(note)]
    # A script that only wraps a library's model would be the source of all its ops.
    users_frames = [
        frame for frame in frames if not _LIBRARY_FILE.search(frame[0]) or _MODEL_FILE.search(frame[0])
    ] or frames
    return ":".join(users_frames[-1]) if users_frames else None


def _notes(part: Any) -> list[str]:
    """The doc string and the metadata values of a part of a model."""
    entries = getattr(part, "metadata_props", ())
    return [text(note) for note in (part.doc_string, *(entry.value for entry in entries)) if note]


def _frames(note: str) -> list[tuple[str, str]]:
    """The file and line of each frame in a stack trace: outermost first, as Python and not TorchScript has them."""
    found = _FRAME.findall(note)
    return [(file, line) for file, line, _, _ in found if file] + [(f, line) for _, _, f, line in found[::-1] if f]


def location(tensor: TensorProto) -> str | None:
    """The file that holds a tensor's external data, as the model states it. None if it is not external."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return None
    return text({entry.key: entry.value for entry in tensor.external_data}.get("location", ""))


def properties(model: ModelProto) -> list[Property]:
    """The model's opsets, producer, version, metadata and external files, and the size of notes with local paths."""
    blocks = syntax.blocks(model)
    found = [Property(f"opset:{text(o.domain) or 'ai.onnx'}", str(o.version)) for o in model.opset_import]
    if model.producer_name:
        found.append(Property("producer", f"{text(model.producer_name)} {text(model.producer_version)}".strip()))
    found += [Property("model_version", str(model.model_version))] * model.HasField("model_version")
    found += [Property(f"metadata:{text(entry.key)}", text(entry.value)) for entry in model.metadata_props]
    locations = {location(tensor) for block in blocks for tensor in syntax.tensors(block)}
    found += [Property("external_data", path) for path in sorted(path for path in locations if path is not None)]
    leaked = sum(len(note.encode()) for part in _parts(model) for note in _notes(part) if _has_local_path(note))
    return found + [Property("local_path_bytes", str(leaked))] * bool(leaked)


def drop_local_paths(model: ModelProto) -> None:
    """Removes local paths from the model's doc strings and metadata.

    A call stack goes whole. Any other note keeps its words, and of each path the last name.
    """
    for part in _parts(model):
        if _has_local_path(note := text(part.doc_string)):
            part.doc_string = _cleaned(note)
        for entry in [entry for entry in getattr(part, "metadata_props", ()) if _has_local_path(text(entry.value))]:
            entry.value = _cleaned(text(entry.value))
            if not entry.value:
                part.metadata_props.remove(entry)


def _cleaned(note: str) -> str:
    return "" if _has_local_frame(note) else _USERS_PATH.sub(lambda path: path["name"] or "~", note)


def _parts(model: ModelProto) -> Iterator[Any]:
    """All the messages in a model that can have a doc string or metadata."""
    yield model
    for block in syntax.blocks(model):
        yield from (block, *block.value_info, *syntax.tensors(block))
        if isinstance(block, GraphProto):
            yield from (*block.input, *block.output)
        for node in block.node:
            yield from (node, *node.attribute)


def _has_local_path(note: str) -> bool:
    return _has_local_frame(note) or bool(_USERS_PATH.search(note))


def _has_local_frame(note: str) -> bool:
    return any(_LOCAL_PATH.match(file) for file, _ in _frames(note))
