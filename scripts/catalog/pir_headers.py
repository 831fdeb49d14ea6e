"""Argument order and defaults of PIR ops, read from the `Build` declarations in the wheel's headers."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

HEADERS = ("pd_op.h", "manual_op.h")
OP_NAME = re.compile(r'name\(\) \{ return "(pd_op\.\w+)"')
FIRST_BUILD = re.compile(r"static void Build\((.*?)\);", re.DOTALL)
COMMA_BETWEEN_PARAMETERS = re.compile(r",(?![^{]*\})")
NUMBER_SUFFIX = re.compile(r"(?<=\d)[fL]\b")


def parse_default(literal: str) -> Any:
    """The JSON value of a C++ literal, or None for an expression, a place or an undefined dtype."""
    if literal.startswith("phi::DataType::"):
        dtype = literal.removeprefix("phi::DataType::").lower()
        return None if dtype == "undefined" else dtype
    if not literal.startswith('"'):
        literal = NUMBER_SUFFIX.sub("", literal).replace("{", "[").replace("}", "]")
    try:
        return json.loads(literal)
    except json.JSONDecodeError:
        return None


def parse_parameters(declaration: str) -> dict[str, Any]:
    parameters = {}
    # The first two are the builder and the op under construction.
    for parameter in COMMA_BETWEEN_PARAMETERS.split(re.sub(r"//.*", "", declaration))[2:]:
        typed_name, _, literal = parameter.partition("=")
        name = re.findall(r"\w+", typed_name)[-1].removesuffix("_")
        parameters[name] = parse_default(literal.strip())
    return parameters


def read_parameters(include: Path) -> dict[str, dict[str, Any]]:
    """For each op type, its arguments in order, each with its default or None."""
    parameters = {}
    for header in HEADERS:
        text = (include / "paddle/fluid/pir/dialect/operator/ir" / header).read_text()
        for op_class in text.split("\nclass "):
            name, build = OP_NAME.search(op_class), FIRST_BUILD.search(op_class)
            if name and build:
                parameters[name[1]] = parse_parameters(build[1])
    return parameters
