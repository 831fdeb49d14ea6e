"""Tells from its first bytes what a file is, when it holds no program that opgraph reads."""

import re

HEAD_BYTES = 4096

_PICKLE = rb"\x80[\x02-\x05]|\((dp|lp)\d|c[a-z_.]+\n\w+\n"
_NO_CONTENT = rb"\s*\Z|version https://git-lfs"
_SAFETENSORS = rb'.{4}\x00{4}\{\s*"'
_TORCH_ZIP = rb"PK\x03\x04.{26}[^/]*/%bFB..Z*"  # its writer pads the name of each member like this
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"  # of a message in protobuf
# Each with its first bytes, and the suffixes that mean it even if those are damaged. The first match counts.
_OTHER_MODELS = {
    "TFLite": (rb".{4}TFL3", ".tflite"),
    "ORT": (rb".{4}ORTM", ".ort"),
    "ExecuTorch": (rb".{4}ET\d\d", ".pte"),
    "GGUF": (rb"GGUF[\x00-\x09]", ".gguf"),
    "safetensors": (_SAFETENSORS, ".safetensors"),
    "TorchScript": (_TORCH_ZIP % rb"(data/\d+|extra/[ -~]+?|data\.pkl(?=FB..Z*\x80.c__torch__))", ".torchscript .ptl"),
    "torch checkpoint": (_TORCH_ZIP % rb"data\.pkl" + rb"|\x80[\x02-\x05].{0,9}\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", ".pt"),
    "torch.export": (_TORCH_ZIP % rb"(data/|models/|archive_|serialized_)[ -~]+?", ".pt2"),
    "TensorFlow.js": (rb'\s*\{(?!.*"base_code").*?"(modelTopology|weightsManifest)"\s*:', ""),
    "OpenVINO": (rb"(<\?xml[^>]*>)?\s*<net\s[^>]*version=", ""),
    "Core ML": (rb"\x08[\x01-\x1f]\x12%b\x0a%b\x0a" % (_LENGTH, _LENGTH), ".mlmodel"),
    "TensorFlow": (rb"\x08\x01\x12%b\x0a%b\x12" % (_LENGTH, _LENGTH), ".keras"),
}
_ANY_OTHER_MODEL = re.compile(b"|".join(start for start, _ in _OTHER_MODELS.values()), re.DOTALL)
_LOOK_ALIKES = {
    rb"\s*\Z": "is empty.",
    rb"version https://git-lfs": "is a Git LFS pointer, not a model. Run `git lfs pull` to fetch it.",
    _PICKLE: "is a Python pickle, not a program. opgraph never loads pickles; export the model with `paddle.jit.save`.",
    rb".{257}ustar|[\x20-\x7e]{4,255}\x00{64}": "starts with a tar header, not with a program: it is an archive, "
    "or was damaged when it was taken out of one. Unpack or fetch it again.",
    rb"PK\x03\x04|\x1f\x8b": "is a compressed archive. Unpack it first.",
    rb"\x00{4}[\x00-\x08]\x00{7}": "holds weights, not a program. The program is the .json, .pdmodel or "
    "__model__ file beside it.",
    rb"[\x00-\x02]\x00(v\d|[0-9a-f]{7})": "is a Paddle-Lite .nb file. Use the model that it was converted from.",
    rb"(\xef\xbb\xbf)?\s*blocks\s*:?\s*\{": "is a ProgramDesc in protobuf's text format (.pbtxt), which "
    "opgraph does not read. Use the binary file.",
    rb"\r?\n.{0,16}\xef\xbf\xbd": "is a binary file that was mangled by re-encoding it as UTF-8 text. Its "
    "bytes are lost; fetch the original.",
    rb"\r\n.{1,5}\x08\x00\x10": "is a ProgramDesc whose line endings were converted as if it were text. "
    "Fetch it again as a binary file.",
    rb"(\xff\xfe|\xfe\xff\x00)\{": "is JSON in UTF-16. Save it as UTF-8.",
    rb'\s*\{.*"(chunkNum|ops|vars)"\s*:': "looks like a Paddle.js model. Use the model that it was converted from.",
    rb"(\xef\xbb\xbf)?\s*[\[{]": "is JSON, but not a Paddle program: it has no `base_code`.",
}


def other_model(head: bytes, name: str = "") -> str | None:
    """The format of a model that opgraph does not read: by its first bytes, or else by the file's name."""
    if _ANY_OTHER_MODEL.match(head):
        return next(title for title, (start, _) in _OTHER_MODELS.items() if re.match(start, head, re.DOTALL))
    suffix = name[name.rfind(".") :].lower()
    return next((title for title, (_, suffixes) in _OTHER_MODELS.items() if suffix in suffixes.split()), None)


def describe(head: bytes, known: str = "saved", name: str = "") -> str:
    """What a file that holds no program is, as the rest of a sentence that starts with its name."""
    if title := other_model(head):
        return f"is in the {title} format, which opgraph does not read. It reads {known} programs."
    if (title := other_model(head, name)) and not re.match(_NO_CONTENT, head):
        return f"is named as in the {title} format, which opgraph does not read, and is damaged or something else."
    for start, description in _LOOK_ALIKES.items():
        if re.match(start, head, re.DOTALL):
            return description
    return f"is not a {known} program."


def describe_weights(head: bytes) -> str:
    """What a file is that should hold tensors and does not, as the rest of a sentence that starts with its name."""
    if re.match(_PICKLE, head):
        return "is a Python pickle, as `paddle.save` writes, and not the tensors that an export loads."
    return describe(head) if re.match(_NO_CONTENT, head) else "is no file of tensors."


def is_safetensors(head: bytes) -> bool:
    return bool(re.match(_SAFETENSORS, head, re.DOTALL))


def is_pickle(head: bytes) -> bool:
    return bool(re.match(_PICKLE, head))
