"""Real Paddle as an oracle. Each version lives in its own environment and is reached through `call`."""

import fcntl
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests import tools

VERSIONS = ("3.3.1", "2.6.2")
SUFFIX = {"3.3.1": ".json", "2.6.2": ".pdmodel"}

_HERE = Path(__file__).resolve().parent
_REPO = _HERE.parents[1]
_ENVIRONMENTS = {"3.3.1": "paddle3", "2.6.2": "paddle2", "torch": "torch"}
_NOISE_SHOWN = 6000


def call(version, function, /, *, timeout=900, **kwargs):
    """Run "module.function" of this package in a fresh process of that Paddle, or of `torch`, and return its result.

    Arguments and result travel as JSON, paths as strings. Importing Paddle takes seconds, so batch the work.
    """
    executable = python(version)
    environment = {**os.environ, "PYTHONPATH": str(_REPO), "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory(prefix="oracle-") as folder:
        request, reply, noise = (Path(folder, name) for name in ("request.json", "reply.json", "noise.txt"))
        request.write_text(json.dumps(kwargs, default=os.fspath))
        command = [executable, "-m", "tests.oracle._serve", function, request, reply]
        with noise.open("w") as sink:
            try:
                done = subprocess.run(command, env=environment, stdout=sink, stderr=sink, timeout=timeout, check=False)
                failure = f"exited with status {done.returncode}"
            except subprocess.TimeoutExpired:
                failure = f"took over {timeout} s"
        if not reply.exists():
            output = noise.read_text(errors="replace")[-_NOISE_SHOWN:]
            raise RuntimeError(f"{function} in Paddle {version} {failure}:\n{output}")
        return json.loads(reply.read_text())


def exported(version, *names):
    """The program files of these `zoo.MODELS`, exported on first use.

    Beside each lie its weights, a sample batch in feeds.npz, and the live model's answers in outputs.npz.
    """
    tools.needs_a_framework()
    recipe = b"".join((_HERE / name).read_bytes() for name in ("zoo.py", "_layers.py"))
    folder = _REPO / ".cache" / "zoo" / hashlib.sha256(recipe).hexdigest()[:12] / version
    folder.mkdir(parents=True, exist_ok=True)
    if not all((folder / name).exists() for name in names):
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if missing := [name for name in dict.fromkeys(names) if not (folder / name).exists()]:
                call(version, "zoo.export", folder=folder, names=missing)
    return [folder / name / f"model{SUFFIX[version]}" for name in names]


def python(version):
    tools.needs_a_framework()
    executable = _REPO / ".venvs" / _ENVIRONMENTS[version] / "bin" / "python"
    if not executable.exists():
        tools.missing(*(("torch", "make .venvs/torch/.ready") if version == "torch" else (f"Paddle {version}",)))
    return executable


def torch_exports(pattern="*.onnx"):
    """The files of `torch_exports.py`, exported on first use."""
    tools.needs_a_framework()
    folder = _REPO / ".cache" / "torch"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            subprocess.run([python("torch"), "-P", _HERE / "torch_exports.py", folder], check=True)
            (folder / "done").touch()
    return sorted(folder.glob(pattern))


def hub_models():
    """Public ONNX models, downloaded on first use."""
    from huggingface_hub import hf_hub_download

    names = ("onnx/model.onnx", "onnx/model_quantized.onnx")
    return [Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name)) for name in names]


def speech_models():
    """Likewise."""
    from huggingface_hub import hf_hub_download

    files = [("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/model{kind}.onnx") for kind in ("", "_quantized")]
    files.append(("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))
    return [Path(hf_hub_download(*file)) for file in files]
