"""The tables, as SQLAlchemy Core metadata. `migrations/` creates them, and a test holds the two equal.

Only small tables have keys: an index on a large one makes loading several times slower and the file several
times larger. `opgraph check` verifies their integrity with a query instead.
"""

from . import catalog, findings, gradients, graph, statements, store
from ._columns import metadata

__all__ = ["catalog", "findings", "gradients", "graph", "metadata", "statements", "store"]
