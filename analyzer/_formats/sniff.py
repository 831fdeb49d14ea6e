"""Says what a file is that holds no program."""

import re

HEAD_BYTES = 4096

_PICKLE = rb"\x80[\x02-\x05]|\((dp|lp)\d|c[a-z_.]+\n\w+\n"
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


def describe(head: bytes, known: str = "saved") -> str:
    """What a file that holds no program is, as the rest of a sentence that starts with its name."""
    for start, description in _LOOK_ALIKES.items():
        if re.match(start, head, re.DOTALL):
            return description
    return f"is not a {known} program."


def describe_weights(head: bytes) -> str:
    """Likewise, for a file that stands where tensors should."""
    if re.match(_PICKLE, head):
        return "is a Python pickle, as `paddle.save` writes, and not the tensors that an export loads."
    return describe(head) if re.match(rb"\s*\Z|version https", head) else "is no file of tensors."


def is_pickle(head: bytes) -> bool:
    return bool(re.match(_PICKLE, head))
