"""ONNX models. All of it needs the `onnx` extra."""

from analyzer._errors import UnreadableFile

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise UnreadableFile(
        f"looks like an ONNX model, and onnx cannot be imported ({error}). "
        "Install it: pip install 'opgraph-analyzer[onnx]'"
    ) from None
