"""Generates analyzer/catalog/onnx.jsonl."""
