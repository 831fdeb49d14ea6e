"""The far end of `call`: python -m tests.oracle._serve MODULE.FUNCTION REQUEST REPLY."""

import importlib
import json
import os
import sys
from pathlib import Path


def serve(target, request, reply):
    module, function = target.rsplit(".", 1)
    arguments = json.loads(Path(request).read_text())
    result = getattr(importlib.import_module(f"tests.oracle.{module}"), function)(**arguments)
    Path(reply).write_text(json.dumps(result, default=os.fspath))


if __name__ == "__main__":
    serve(*sys.argv[1:])
