"""Puts a finished trace into the database."""

import hashlib

import msgspec

from analyzer._model.rows import Graph
from analyzer._store.batch import Header
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import add_program


def store_trace(database: Database, name: str, graph: Graph) -> int:
    """The name goes to the newest trace. One that had it before stays, as `name@` and the start of its hash."""
    sha256 = hashlib.sha256(msgspec.msgpack.encode((name, graph))).hexdigest()
    with database.transaction():
        program_id = add_program(database, Header(name, sha256, "trace", graph.version), graph)
        database.execute(
            query("programs.name_newest_trace"),
            name=name,
            newest=program_id,
        )
    return program_id
