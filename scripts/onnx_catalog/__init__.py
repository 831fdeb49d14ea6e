"""Generates analyzer/_model/catalog/onnx.jsonl."""
