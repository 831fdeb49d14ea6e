"""Frameworks from outside the package. Each is a module whose `register` function fills opgraph's registries."""

from importlib import import_module

# Child processes and the workers of a cluster load the same ones.
LOADED: list[str] = []


def load(*module_names: str) -> None:
    """Imports each module and calls its `register`, unless that has been done."""
    for name in module_names:
        if name not in LOADED:
            import_module(name).register()
            LOADED.append(name)
