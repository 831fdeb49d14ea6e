"""The errors that opgraph raises on purpose. Each names the thing, the cause and the way out."""

from collections.abc import Iterable


class OpgraphError(Exception):
    """The request cannot be carried out. The command line prints it and exits with status 2."""


class UnreadableFile(OpgraphError):
    """A file holds no program that opgraph can read."""


class ErrorStays(OpgraphError):
    """A fix was refused, and the model keeps an error. The command line exits with status 1."""


class NotFound(OpgraphError, LookupError):
    """A name matches nothing, or more than one thing."""


class MissingKey(NotFound, KeyError):
    """A key is not in one of opgraph's mappings. It is also a KeyError, as `Mapping` expects."""

    __str__ = Exception.__str__


class DatabaseError(OpgraphError):
    """The database cannot be opened or written, or refuses a query."""


class QueryError(DatabaseError):
    """A query has failed. The message is DuckDB's own, which may take several lines."""


class OutOfMemory(QueryError):
    """A query has passed the limit of memory, or of what it may spill to disk."""


class ReadOnlyError(DatabaseError):
    """The request has to write, and the database is open read-only."""


class StaleWarning(UserWarning):
    """An answer is about a program as it was stored, which may not be what its file holds now."""


class UnreadableWarning(UserWarning):
    """A file was left out because it holds no program that opgraph can read."""


class RuleWarning(UserWarning):
    """A user's rule failed on a program, which it therefore did not check."""


class WaiverWarning(UserWarning):
    """A waiver or an override in `opgraph.toml` matches nothing."""


class RenamedWarning(UserWarning):
    """An upgrade needed the name of a table or a view of the user's, which has another now."""


def close_matches(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name; empty if nothing is close."""
    import difflib

    matches = difflib.get_close_matches(name, set(known))
    return f" Close matches: {', '.join(sorted(matches))}." if matches else ""
