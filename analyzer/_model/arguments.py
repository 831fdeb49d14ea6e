"""Types, defaults and a helper for the arguments that the library's methods share."""

from collections.abc import Callable, Iterable
from typing import Any

DEFAULT_RUN_SECONDS = 600.0  # for all that a runtime does in one command
SETTINGS_NAME = "opgraph.toml"
DEFAULT_WAIT = 120.0  # seconds, for a database that another process holds

Progress = Callable[[int, int], None]  # takes what is done, and the total


def listed(given: Any) -> list[Any]:
    """One thing, None, or any nesting of several, as a flat list. A text and a DataFrame are one thing each."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes) and not hasattr(given, "columns"):
        return [thing for item in given for thing in listed(item)]
    return [] if given is None else [given]
