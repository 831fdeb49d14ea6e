"""The known formats. A new one is a folder, and a name in the last line."""

from pathlib import Path

from analyzer._formats.format import Format
from analyzer._formats.onnx.format import Onnx
from analyzer._formats.pir.format import Pir
from analyzer._formats.program_desc.format import ProgramDesc

FORMATS: dict[str, Format] = {}


def register(*formats: Format) -> None:
    FORMATS.update((format.name, format) for format in formats)


def format_of(head: bytes) -> Format | None:
    return next((format for format in FORMATS.values() if format.recognises(head)), None)


def is_claimed(path: Path) -> bool:
    """In a folder, such a file gets a message if it holds no program. All others are passed over."""
    return any(format.claims(path) for format in FORMATS.values())


def titles() -> str:
    *others, last = (format.title for format in FORMATS.values())
    return f"{', '.join(others)} or {last}"


register(Pir(), ProgramDesc(), Onnx())
