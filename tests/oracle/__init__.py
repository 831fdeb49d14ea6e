"""Real Paddle as an oracle. Each version lives in its own environment and is reached through `call`."""

import fcntl
import hashlib
import json
from pathlib import Path

from tests import fork_server, tools

VERSIONS = ("3.3.1", "2.6.2")
SUFFIX = {"3.3.1": ".json", "2.6.2": ".pdmodel"}

_HERE = Path(__file__).resolve().parent
_REPO = _HERE.parents[1]
_ENVIRONMENTS = {"3.3.1": "paddle3", "2.6.2": "paddle2", "torch": "torch"}


def call(version, function, /, *, timeout=900, **arguments):
    """Runs "module.function" of this package with that Paddle, or with `torch`, and returns its result.

    Arguments and result travel as JSON, paths as strings. Each call starts from a freshly imported framework.
    """
    framework = "torch" if version == "torch" else "paddle"
    return fork_server.call(python(version), [framework], f"{__name__}.{function}", arguments, timeout)


def exported(version, *names):
    """The program files of these `zoo.MODELS`, exported on first use.

    Beside each lie its weights, a sample batch in feeds.npz, and the live model's answers in outputs.npz.
    """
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
    executable = _REPO / ".venvs" / _ENVIRONMENTS[version] / "bin" / "python"
    if not executable.exists():
        tools.missing(*(("torch", "make .venvs/torch/.ready") if version == "torch" else (f"Paddle {version}",)))
    return executable


def _made_in_torch(name, function, **arguments):
    """A folder of the cache, which that function fills on first use. `result.json` has what it returned."""
    folder = _REPO / ".cache" / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "result.json").exists():
            result = call("torch", function, folder=folder, timeout=3000, **arguments)
            (folder / "result.json").write_text(json.dumps(result))
    return folder


def torch_exports(pattern="*.onnx"):
    """The files of `torch_exports.py`, exported on first use: all with OPGRAPH_FULL=1, and else those of BERT."""
    name, only = ("torch", None) if tools.FULL else ("torch_bert", "bert")
    return sorted(_made_in_torch(name, "torch_exports.export", only=only).glob(pattern))


def llama_forms():
    """The forms of `language_models.py` by name, made on first use, and the model's number of parameters."""
    folder = _made_in_torch("language", "language_models.export")
    paths = {path.parent.name: path for path in sorted(folder.glob("*/model.onnx"))}
    return paths, json.loads((folder / "result.json").read_text())


def hub_models():
    """Public ONNX models, downloaded on first use."""
    from huggingface_hub import hf_hub_download

    names = ("onnx/model.onnx", "onnx/model_quantized.onnx")
    return [Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name)) for name in names]


def speech_models():
    """Public ONNX models of speech, downloaded on first use."""
    from huggingface_hub import hf_hub_download

    files = [("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/model{kind}.onnx") for kind in ("", "_quantized")]
    files.append(("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))
    return [Path(hf_hub_download(*file)) for file in files]
