"""Quotes names and strings for SQL text, where a statement cannot take them as parameters."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def qualified(name: str) -> str:
    """The name of one of our own tables or views, with its schema. Internal ones have a schema of their own."""
    return f"{'_internal' if name.startswith('_') else 'main'}.{identifier(name)}"
