"""Each dialect's translation of its ops' arguments into the one form that the shape rules take.

The modules that are only imported here add rules and checks to ONNX or PADDLE.
"""

from dataclasses import replace

from analyzer._analyses.shapes.translations import (  # noqa: F401
    onnx_ml,
    onnx_operands,
    onnxruntime,
    paddle_math,
    paddle_operands,
)
from analyzer._analyses.shapes.translations.aten import ATEN
from analyzer._analyses.shapes.translations.onnx import ONNX
from analyzer._analyses.shapes.translations.paddle import PADDLE
from analyzer._analyses.shapes.translations.translation import Translation

_NONE = Translation()
_by_dialect: dict[str, Translation] = {}


def register(translation: Translation, *dialects: str) -> None:
    _by_dialect.update(dict.fromkeys(dialects, translation))


def translation_of(dialect: str) -> Translation:
    """A dialect's translation. One that registered none gets a translation without rules."""
    return _by_dialect.get(dialect, _NONE)


register(ATEN, "aten")
register(ONNX, "onnx")
register(PADDLE, "pir", "statements")
register(replace(PADDLE, outranks_file=False), "eager")  # a trace states the shapes that it saw
register(replace(PADDLE, has_scalars=False), "program_desc")
