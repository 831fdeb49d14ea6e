"""The program files that the benchmarks read: many realistic ones, and single huge ones."""

import hashlib
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

_RECIPE = Path(__file__).resolve().with_name("architectures.py")
_REPO = _RECIPE.parents[1]
_ENVIRONMENTS = {"pir": "paddle3", "program_desc": "paddle2"}

# A prime that is no other dimension of any architecture, so the class count can be found in the bytes.
_EXPORTED_CLASSES = 1237
# These take two bytes as a varint, like the number they replace, so no protobuf length changes.
_CLASS_COUNTS = range(128, 16384)


def build(folder: Path, format: str, count: int) -> list[Path]:
    """Write `count` distinct programs of format "pir" or "program_desc", without weights, unless present.

    They are a few dozen real exports, each with many class counts. Give each count a folder of its own.
    """
    originals = _exported_architectures(format)
    contents = [original.read_bytes() for original in originals]
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number in range(count):
        variant, index = divmod(number, len(originals))
        original, classes = originals[index], _CLASS_COUNTS[variant]
        path = folder / f"{original.stem}_{classes}_classes{original.suffix}"
        if not path.exists() or path.stat().st_mtime < original.stat().st_mtime:
            unfinished = path.with_suffix(".part")
            unfinished.write_bytes(_with_classes(contents[index], format, classes))
            unfinished.replace(path)
        paths.append(path)
    return paths


def paddle_python(format: str) -> Path:
    return _REPO / ".venvs" / _ENVIRONMENTS[format] / "bin" / "python"


def chain(path: Path, ops: int) -> None:
    """Write a PIR program of `ops` ops, each reading the one before: as deep as a graph can be."""
    _PirProgram().finish(path, ops)


def diamonds(path: Path, ops: int) -> None:
    """Write a PIR program of `ops` ops that forks and joins again and again, doubling its paths each time."""
    program = _PirProgram()
    while len(program.ops) + 3 < ops:
        fork = program.latest
        program.append("add", program.append("sin", fork), program.append("cos", fork))
    program.finish(path, ops)


def _exported_architectures(format: str) -> list[Path]:
    recipe_hash = hashlib.sha256(_RECIPE.read_bytes()).hexdigest()[:12]
    folder = _REPO / ".cache" / "architectures" / recipe_hash / format
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staged = Path(scratch, format)
            staged.mkdir()
            python = paddle_python(format)
            command = [str(python), "-m", "benchmarks.architectures", str(staged), str(_EXPORTED_CLASSES)]
            done = subprocess.run(command, cwd=_REPO, capture_output=True, text=True, check=False)
            if done.returncode:
                raise RuntimeError(f"Paddle could not export the {format} architectures:\n{done.stderr}")
            staged.rename(folder)
    return sorted(folder.iterdir())


def _with_classes(program: bytes, format: str, classes: int) -> bytes:
    if format == "pir":
        # Dimensions are list elements, whereas ids and attributes follow a colon.
        return re.sub(rb"([\[,])%d(?=[\],])" % _EXPORTED_CLASSES, rb"\g<1>%d" % classes, program)
    return program.replace(_dimension_field(_EXPORTED_CLASSES), _dimension_field(classes))


def _dimension_field(size: int) -> bytes:
    """One element of TensorDesc.dims: the tag of field 2, then a two-byte varint."""
    return bytes([0x10, 0x80 | size & 0x7F, size >> 7])


class _PirProgram:
    """Starts as `x + weight`. Every op has one result, so the n-th op's value is %n."""

    def __init__(self) -> None:
        weight = {"#": "p", "A": [0, 1, 1, "weight"], "O": _result(1), "OA": [1, 0, 1], "DA": [], "QA": []}
        self.ops: list[dict[str, Any]] = [weight]
        x = self.append(
            "data",
            name=("0.a_str", "x"),
            shape=("1.a_intarray", [8]),
            dtype=("1.a_dtype", "float32"),
            place=("1.a_place", [0, 0, ""]),
        )
        self.append("add", x, 1)

    @property
    def latest(self) -> int:
        return len(self.ops)

    def append(self, op_type: str, *operands: int, **attributes: tuple[str, object]) -> int:
        stops_gradient = [{"#": "0.a_bool", "D": not operands}]
        self.ops.append(
            {
                "#": f"1.{op_type}",
                "A": [{"N": name, "AT": {"#": tag, "D": data}} for name, (tag, data) in attributes.items()],
                "I": [{"%": operand} for operand in operands],
                "O": [_result(self.latest + 1)],
                "OA": [{"N": "stop_gradient", "AT": {"#": "0.a_array", "D": stops_gradient}}],
            }
        )
        return self.latest

    def finish(self, path: Path, ops: int) -> None:
        """Extend with a chain to one op short of `ops`, fetch its end, and write the file."""
        while len(self.ops) + 1 < ops:
            self.append("sin", self.latest)
        self.append("fetch", self.latest, name=("0.a_str", "out"), col=("0.a_i32", 0))
        region = {"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": self.ops}]}
        file = {
            "base_code": {"magic": "pir", "trainable": True, "version": 4},
            "program": {"regions": [region]},
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(file, separators=(",", ":"), sort_keys=True))


def _result(value: int) -> dict[str, Any]:
    return {"%": value, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [8], "NCHW", [], 0]}}
