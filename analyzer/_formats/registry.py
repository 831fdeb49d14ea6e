"""The known formats. A new one is a folder, and a name in the last line."""

from analyzer._formats import sniff
from analyzer._formats.format import Format
from analyzer._formats.onnx.format import Onnx
from analyzer._formats.pir.format import Pir
from analyzer._formats.program_desc.format import ProgramDesc
from analyzer._model.files import File

FORMATS: dict[str, Format] = {}


def register(*formats: Format) -> None:
    FORMATS.update((format.name, format) for format in formats)


def format_of(head: bytes) -> Format | None:
    """The format of a file that starts with these bytes, or None if opgraph does not read it."""
    format = next((format for format in FORMATS.values() if format.recognises(head)), None)
    return None if format and sniff.other_model(head) else format  # Core ML and TensorFlow start as ONNX does


def other_format(file: File, head: bytes) -> str | None:
    """The format of a model that opgraph does not read, unless its name makes it a program or a program's sidecar."""
    if not (title := sniff.other_model(head, file.name)):
        return None
    is_sidecar = any(file.name.lower().endswith(format.reader.sidecar_suffixes) for format in FORMATS.values())
    is_ours = is_claimed(file) and file.suffix.lower() != ".json"  # TensorFlow.js has a `model.json` too
    return None if is_sidecar or is_ours else title


def is_claimed(path: File) -> bool:
    """Whether a file's name promises a program in any format.

    In a folder, such a file gets a message if it holds no program. All others are passed over.
    """
    return any(format.claims(path) for format in FORMATS.values())


def titles() -> str:
    """The names of all formats for a message, as in `PIR, ProgramDesc or ONNX`."""
    *others, last = (format.title for format in FORMATS.values())
    return f"{', '.join(others)} or {last}"


register(Pir(), ProgramDesc(), Onnx())
