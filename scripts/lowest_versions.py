"""Prints a pin for the oldest version that pyproject.toml allows of each dependency, and of the `onnx` extra."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in (*project["dependencies"], *project["optional-dependencies"]["onnx"]):
    print(re.sub(r">=([\d.]+).*", r"==\1", requirement))
