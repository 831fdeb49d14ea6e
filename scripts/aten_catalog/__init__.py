"""Generates analyzer/_model/catalog/aten.jsonl."""
