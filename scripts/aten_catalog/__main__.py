"""Regenerate analyzer/_model/catalog/aten.jsonl from the tables in torch's wheel. An op's overloads share one row.

Usage: .venvs/torch/bin/python -m scripts.aten_catalog
"""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from scripts.aten_catalog import labels
from scripts.catalog.__main__ import write_rows

Row = dict[str, Any]
Function = Any  # a NativeFunction of torchgen

_KINDS = {name: kind for kind, names in labels.KINDS.items() for name in names.split()}
# How a formula uses a tensor without its numbers.
_METADATA = r"(\.(sym_)?(sizes?|numel|strides?|dim|options|scalar_type|layout|device|defined|is_\w+)\(|_t\b)"


def _tables() -> tuple[dict[str, list[Function]], dict[str, Row]]:
    """Each op's overloads without an `out` argument, and the derivatives of each overload that has its own."""
    packaged = Path(import_module("torchgen").__path__[0], "packaged")
    files = (str(packaged / "ATen/native" / name) for name in ("native_functions.yaml", "tags.yaml"))
    overloads = defaultdict(list)
    for function in import_module("torchgen.gen").parse_native_yaml(*files).native_functions:
        if not function.func.arguments.out:
            overloads[str(function.func.name.name)].append(function)
    entries = import_module("yaml").safe_load((packaged / "autograd/derivatives.yaml").read_text())
    return overloads, {
        each["name"].partition("(")[0]: each.get("dispatch", {}).get("Default", each) for each in entries
    }


def _is_wanted(name: str, overloads: Sequence[Function]) -> bool:
    has_tensors = any(each.type.is_tensor_like() for function in overloads for each in function.func.returns)
    is_public = not re.fullmatch(labels.LEFT_OUT, name) and (has_tensors or name in labels.TO_PYTHON)
    return is_public or bool(re.fullmatch(labels.KEPT_ANYWAY, name))


def _formulas(function: Function, derivatives: dict[str, Row]) -> dict[str, str] | None:
    """The gradient of each operand that has one. None for a composite op, whose parts have the formulas."""
    name = str(function.func.name)
    entry = derivatives.get(name) or derivatives.get(re.sub(r"_(\.|$)", r"\1", name))
    if entry is None:
        is_composite = function.has_composite_implicit_autograd_kernel or name in labels.WITH_GRADIENT_BY_HAND
        return None if is_composite and not re.fullmatch(labels.COMPOSITES_WITHOUT_GRADIENT, name.split(".")[0]) else {}
    if not any(entry.get("output_differentiability", [True])):
        return {}
    operands = {argument.name for argument in function.func.arguments.flat_all}
    stated = ((name, formula) for names, formula in entry.items() for name in names.split(", "))
    return {name: formula for name, formula in stated if name in operands and formula != "non_differentiable"}


def _row(name: str, overloads: Sequence[Function], derivatives: dict[str, Row]) -> Row:
    kind = _KINDS.get(name.removesuffix("_"), name.removesuffix("_"))
    canonical = labels.CANONICAL | labels.CANONICAL_BY_KIND.get(kind, {})
    formulas = [_formulas(function, derivatives) for function in overloads]
    is_composite = None in formulas
    texts = " ".join(formula for each in formulas for formula in (each or {}).values())

    def is_saved(tensor: str) -> bool:
        """A composite op may keep any of its tensors. A trace says which it did."""
        return is_composite or bool(re.search(rf"(?<![\w.])(original_)?{tensor}\b(?!{_METADATA})", texts))

    inputs: dict[str, Row] = {}
    attributes: dict[str, Row] = {}
    for function, own in zip(overloads, formulas, strict=True):
        for argument in function.func.arguments.flat_all:
            slot = {"name": argument.name, "canonical": canonical.get(argument.name, argument.name)}
            if not argument.type.is_tensor_like():
                attributes.setdefault(argument.name, slot | {"default": _default(argument.default)})
                continue
            takes = (
                argument.name in own if own is not None else argument.name not in labels.ONLY_LOOKED_AT.get(name, ())
            )
            known = inputs.setdefault(argument.name, slot | {"takes_gradient": False, "saved": is_saved(argument.name)})
            known["takes_gradient"] |= takes
            known |= {"is_list": bool(argument.type.is_list_like()), "optional": argument.type.is_nullable()}
    has_gradient = any(slot["takes_gradient"] for slot in inputs.values())
    outputs = _outputs(name, max(overloads, key=lambda function: len(function.func.returns)), list(inputs))
    for place, slot in enumerate(outputs):
        slot["saved"] = has_gradient and is_saved(f"(result{place}?|{slot['name']})")
    is_random = any("nondeterministic_seeded" in function.tags for function in overloads)
    return {
        "op_type": name,
        "kind": kind,
        "effect": "io" if name in labels.TO_PYTHON else "random" if is_random else None,
        "has_gradient": has_gradient,
        "forward_only": not has_gradient,
        "inputs": [slot | {"saved": slot["saved"] and has_gradient} for slot in inputs.values()],
        "outputs": outputs,
        "attributes": [slot for name, slot in attributes.items() if name not in inputs],
    }


def _outputs(name: str, function: Function, inputs: list[str]) -> list[Row]:
    """The results of an op, and then one for each other operand that it writes."""
    aliased = {each.name: each.annotation for each in function.func.arguments.flat_all if each.annotation}
    outputs: list[Row] = []
    for place, result in enumerate(function.func.returns):
        outputs.append({"name": (result.name or f"out{place}") if place else "out"})
        outputs[-1]["is_list"] = bool(result.type.is_list_like())
        if result.annotation and aliased:
            operand, annotation = next(iter(aliased.items()))
            outputs[-1]["writes" if annotation.is_write else "views"] = inputs.index(operand)
    written = [operand for operand, annotation in aliased.items() if annotation.is_write]
    written += ["running_mean", "running_var"] * (name == "batch_norm")  # its schema does not say so
    others = (operand for operand in written if all(slot.get("writes") != inputs.index(operand) for slot in outputs))
    return outputs + [{"name": f"{operand}_out", "writes": inputs.index(operand)} for operand in others]


def _default(text: str | None) -> Any:
    with suppress(ValueError, SyntaxError):  # it names a constant of C++
        return ast.literal_eval(text or "None")
    return None


def main() -> None:
    overloads, derivatives = _tables()
    rows = [_row(name, each, derivatives) for name, each in overloads.items() if _is_wanted(name, each)]
    by_type = {row["op_type"]: row for row in (*rows, *labels.OWN_OPS) if row["op_type"] != "detach_"}  # the recorder's
    version = import_module("torch").__version__.partition("+")[0]
    write_rows("aten.jsonl", [row | {"versions": [version]} for row in by_type.values()])


if __name__ == "__main__":
    main()
