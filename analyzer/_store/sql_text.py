"""For the statements that take no parameters."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def qualified(name: str) -> str:
    """One of our own tables or views. Those that are internal have a schema of their own."""
    return f"{'_internal' if name.startswith('_') else 'main'}.{identifier(name)}"
