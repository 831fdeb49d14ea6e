"""Run inside the Paddle 3 environment: write what it knows of each PIR op, as JSON."""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import paddle
from paddle.autograd.backward_utils import ALLOW_DYNAMIC_SHAPE_VJP_OPS

from scripts.catalog.pir_experiments import find_eager_views, find_ordinary_gradients
from scripts.catalog.pir_headers import read_parameters

WHEEL = Path(paddle.__file__).parent

# Paddle's headers log through glog, which the wheel does not ship.
SILENT_GLOG = "#pragma once\n#include <iostream>\n#define VLOG(level) if (false) std::cerr\n"


def read_registry(scratch: Path) -> dict[str, Any]:
    """Compile `registry_probe.cc` against the wheel and call it here, where the ops are registered."""
    (scratch / "glog").mkdir()
    (scratch / "glog/logging.h").write_text(SILENT_GLOG)
    library, output = scratch / "registry_probe.so", scratch / "registry.json"
    compiler = [os.environ.get("CXX", "g++"), "-std=c++17", "-shared", "-fPIC", "-w"]
    includes = [f"-I{WHEEL / 'include'}", f"-I{scratch}"]
    sources = [Path(__file__).with_name("registry_probe.cc"), WHEEL / "base/libpaddle.so"]
    subprocess.run([*compiler, *includes, *sources, "-o", library], check=True)
    ctypes.CDLL(str(library)).write_registry(bytes(output))
    registry: dict[str, Any] = json.loads(output.read_text())
    return registry


def probe() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        registry = read_registry(Path(scratch))
    return registry | {
        "version": paddle.__version__,
        "parameters": read_parameters(WHEEL / "include"),
        "dynamic_shape_vjp": list(ALLOW_DYNAMIC_SHAPE_VJP_OPS),
        "eager_functions": dir(paddle.base.core.eager.ops),
        "eager_views": find_eager_views(),
        "ordinary_gradients": find_ordinary_gradients(),
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(probe()))
