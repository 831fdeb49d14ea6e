"""Write one file of analyzer/_audit/runtimes/ by putting small programs to the real converter or runtime.

Usage: python -m scripts.targets TOOL PYTHON [FOLDER]

TOOL is onnxruntime, paddle2onnx, paddle-lite, paddle-inference or openvino, and PYTHON an interpreter that has it.
The ProgramDesc files in FOLDER add their ops to those whose attributes are tried.
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib import import_module
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from analyzer import Repository
from analyzer._formats.paddle import messages
from analyzer._model import catalog
from scripts import attribute_probes

ROOT = Path(__file__).resolve().parents[1]
PROBE_EXPORTERS = {"pir": "3.3.1", "program_desc": "2.6.2"}
OPSETS = range(7, 20)

# Paddle2ONNX reads these with a fixed type, and fails on the wider one that Paddle 3.3 stores.
PADDLE2ONNX_ATTRIBUTE_TYPES = {
    "pd_op.bicubic_interp": {"scale": "float32[]"},
    "pd_op.bilinear_interp": {"scale": "float32[]"},
    "pd_op.linear_interp": {"scale": "float32[]"},
    "pd_op.nearest_interp": {"scale": "float32[]"},
    "pd_op.softplus": {"beta": "float32", "threshold": "float32"},
    "pd_op.trilinear_interp": {"scale": "float32[]"},
}
CPP_TYPES = {"int": "int32", "int64_t": "int64", "float": "float32", "double": "float64"}
ORIGINS = {
    "paddle2onnx": "Its verdict on a program of one op for each op in the catalog, beside Paddle 3.3.1",
    "openvino": "Its Paddle front end's verdict on a program of one op for each op in the catalog",
    "paddle-lite": "The table of Opt.print_all_ops()",
    "paddle-inference": "The wheel's op registry and headers",
}

probes = import_module("tests.oracle.deployment_models")


@dataclass(frozen=True)
class Tool:
    name: str
    python: str

    def ask(self, function: str, **arguments: object) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            request, reply = Path(scratch, "request.json"), Path(scratch, "reply.json")
            request.write_text(json.dumps(arguments, default=str))
            command = [self.python, str(ROOT / "tests/oracle/deployment.py"), function, str(request), str(reply)]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode:
                sys.exit(f"error: {function} failed in {self.python}:\n{run.stderr}")
            return json.loads(reply.read_text())

    def verdicts(self, paths: dict[str, Path], opset: int | None = None) -> dict[str, Any]:
        answers = self.ask("verdicts", tool=self.name, paths=list(paths.values()), opset=opset)
        return {name: answers[str(path)] for name, path in paths.items()}


def describe(tool: Tool, more: list[Path]) -> dict[str, Any]:
    models = {format: probes.exported(version) for format, version in PROBE_EXPORTERS.items()}
    verdicts = {format: tool.verdicts(paths) for format, paths in models.items()}
    verdicts = {format: answers for format, answers in verdicts.items() if answers["plain"]["accepted"]}
    ops, attribute_types = listed_ops(tool, list(verdicts))
    for format, answers in verdicts.items():
        # Control flow and the ops that a tool's own passes remove are in no list.
        for op_type in ops_in([models[format][name] for name, answer in answers.items() if answer["accepted"]]):
            ops[format][op_type] = ops[format].get(op_type) or []
    legacy = verdicts["program_desc"]
    has_float64 = legacy["float64"]["accepted"]
    if tool.name == "paddle-lite":
        assert tool.ask("lite_runs", path=models["program_desc"]["plain"])
        has_float64 = tool.ask("lite_runs", path=models["program_desc"]["float64"])
    formats = {format: refused_versions(tool, models[format]["plain"]) for format in verdicts}
    if tool.name == "openvino" and "onnx" in tool.ask("openvino_front_ends"):
        formats["onnx"] = []
    needs, in_place = attribute_needs(tool, [*models["program_desc"].values(), *more])
    return {
        "name": tool.name,
        "version": tool.ask("version", tool=tool.name),
        "origin": f"{ORIGINS[tool.name]}, and its verdict on small exported models.",
        "formats": formats,
        "has_float64": has_float64,
        "refused_forms": [
            name.split("+")
            for name, answer in legacy.items()
            if re.match(r"(?!opset|quantized).*\+", name) and not answer["accepted"] and not answer["lacks_op"]
        ]
        + [[attribute_probes.IN_PLACE, op_type] for op_type in in_place],
        "min_opsets": min_opsets(tool, models["pir"]) if tool.name == "paddle2onnx" else {},
        "attribute_types": attribute_types,
        "attribute_needs": needs,
        "ops": {format: dict(sorted(names.items())) for format, names in ops.items()},
    }


def attribute_needs(tool: Tool, sources: list[Path]) -> tuple[dict[str, dict[str, str]], list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        return attribute_probes.probe(
            sources, lambda paths: list(tool.verdicts({str(path): path for path in paths}).values()), Path(scratch)
        )


def listed_ops(tool: Tool, formats: list[str]) -> tuple[dict[str, dict[str, list[str]]], dict[str, dict[str, str]]]:
    """The ops of each format with their back ends (none means all), and the attribute types that it insists on."""
    if tool.name == "paddle-lite":
        return {"program_desc": lite_ops(tool.ask("lite_ops"))}, {}
    if tool.name == "paddle-inference":
        return paddle_ops(tool.ask("paddle_facts"), formats)
    ops: dict[str, dict[str, list[str]]] = {}
    for format in formats:
        with tempfile.TemporaryDirectory() as scratch:
            answers = tool.verdicts(probes.write_stubs(scratch, format))
        if tool.name == "paddle2onnx" and format == "program_desc":
            # A stub that Paddle cannot translate never reaches the converter, so its PIR namesake decides.
            kinds = {catalog.lookup("pir", op_type).kind for op_type in ops["pir"]}
            for op_type, answer in answers.items():
                answer["lacks_op"] |= not answer["accepted"] and catalog.lookup(format, op_type).kind not in kinds
        ops[format] = {op_type: [] for op_type, answer in answers.items() if not answer["lacks_op"]}
    return ops, PADDLE2ONNX_ATTRIBUTE_TYPES if tool.name == "paddle2onnx" else {}


def lite_ops(table: str) -> dict[str, list[str]]:
    """An op without a kernel is of no use, unless it is one of those that the quantization passes fold away."""
    header, *lines = table.strip("\n").split("\n")
    ends = {column.end() - 1: column[0].removeprefix("k").lower() for column in re.finditer(r"\S+", header)}
    ops = {}
    for line in lines:
        op_type, *marks = re.finditer(r"\S+", line)
        backends = [ends[mark.end() - 1] for mark in marks]
        if backends or "quantize" in catalog.lookup("program_desc", op_type[0]).category:
            ops[op_type[0]] = [] if "host" in backends else backends
    return ops


def paddle_ops(
    facts: dict[str, Any], formats: list[str]
) -> tuple[dict[str, dict[str, list[str]]], dict[str, dict[str, str]]]:
    ops: dict[str, dict[str, list[str]]] = {"program_desc": {op_type: [] for op_type in facts["ops"]}}
    if "pir" not in formats:
        return ops, {}
    stated_types = declared_types(Path(facts["include"]))
    newest = declared_types(Path(Tool("", str(ROOT / ".venvs/paddle3/bin/python")).ask("paddle_facts")["include"]))
    # What neither wheel declares in a header, such as the builtin dialect, is in both.
    ops["pir"] = {op_type: [] for op_type in (*stated_types, *(catalog.load("pir").keys() - newest.keys()))}
    changed = {
        op_type: {name: type_ for name, type_ in types.items() if newest.get(op_type, {}).get(name, type_) != type_}
        for op_type, types in sorted(stated_types.items())
    }
    return ops, {op_type: types for op_type, types in changed.items() if types}


def declared_types(include: Path) -> dict[str, dict[str, str]]:
    """Each PIR op, with the numeric attributes in its `Build` declaration."""
    declared = {}
    for header in sorted((include / "paddle/fluid/pir/dialect/operator/ir").glob("*_op.h")):
        for op_class in header.read_text().split("\nclass "):
            if name := re.search(r'name\(\) \{\s*return "(pd_op\.\w+)"', op_class):
                build = re.search(r"static void Build\((.*?)\);", op_class, re.DOTALL)
                arguments = re.findall(rf"\b({'|'.join(CPP_TYPES)})(>&)? (\w+)", build[1] if build else "")
                declared[name[1]] = {arg: CPP_TYPES[type_] + "[]" * bool(many) for type_, many, arg in arguments}
    return declared


def ops_in(paths: list[Path]) -> list[str]:
    with Repository(":memory:") as repository:
        repository.ingest(paths)
        return [op_type for (op_type,) in repository.rows("SELECT DISTINCT op_type FROM ops").rows]


def refused_versions(tool: Tool, plain: Path) -> list[list[int]]:
    """As ranges. Each that is tried stands for all up to the next."""
    is_pir = plain.suffix == ".json"
    tried = [*range(7)] if is_pir else [0, 1, 1_008_000, 1_999_999, 2_000_000, 2_006_002, 3_000_000, 3_003_002]
    with tempfile.TemporaryDirectory() as scratch:
        paths = {str(version): Path(scratch, f"{version}{plain.suffix}") for version in tried[:-1]}
        for version, path in zip(tried, paths.values(), strict=False):
            if is_pir:
                document = json.loads(plain.read_text())
                document["base_code"]["version"] = version
                path.write_text(json.dumps(document))
            else:
                program = messages.Program.FromString(plain.read_bytes())
                program.version.version = version
                path.write_bytes(program.SerializeToString())
            path.with_suffix(".pdiparams").symlink_to(plain.with_suffix(".pdiparams"))
        verdicts = tool.verdicts(paths)
    runs = groupby(pairwise(tried), lambda span: verdicts[str(span[0])]["accepted"])
    return [[spans[0][0], spans[-1][1] - 1] for is_taken, run in runs if (spans := list(run)) and not is_taken]


def min_opsets(tool: Tool, models: dict[str, Path]) -> dict[str, int]:
    waiting = {name.removeprefix("opset+"): path for name, path in models.items() if name.startswith("opset+")}
    found = {}
    for opset in OPSETS:
        for kind, answer in tool.verdicts(waiting, opset).items():
            if answer["accepted"]:
                found[kind] = opset
                del waiting[kind]
    return {kind: opset for kind, opset in sorted(found.items()) if opset > OPSETS[0]}


def main() -> None:
    if len(sys.argv) not in (3, 4) or sys.argv[1] not in (*ORIGINS, "onnxruntime"):
        sys.exit(__doc__)
    if sys.argv[1] == "onnxruntime":
        target = json.loads(subprocess.check_output([sys.argv[2], "-P", ROOT / "scripts/onnxruntime_target.py"]))
    else:
        target = describe(
            Tool(*sys.argv[1:3]), [p for more in sys.argv[3:] for p in sorted(Path(more).glob("*.pdmodel"))]
        )
    path = ROOT / "analyzer/_audit/runtimes" / f"{target['name']}-{target['version']}.json"
    # Lists without lists in them stay on one line, so that a diff shows an op or a kernel a line.
    text = re.sub(r"\[[^][]*\]", lambda flat: re.sub(r"\n *", "", flat[0]), json.dumps(target, indent=1))
    path.write_text(text + "\n")
    print(f"wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
