"""The known formats. A new one is a folder and a line here, or a call of `register` from outside."""

from analyzer._formats.format import Format
from analyzer._formats.onnx.format import Onnx
from analyzer._formats.pir.format import Pir
from analyzer._formats.program_desc.format import ProgramDesc

FORMATS: dict[str, Format] = {}


def register(*formats: Format) -> None:
    FORMATS.update((format.name, format) for format in formats)


def format_of(head: bytes) -> Format | None:
    return next((format for format in FORMATS.values() if format.recognises(head)), None)


register(Pir(), ProgramDesc(), Onnx())
