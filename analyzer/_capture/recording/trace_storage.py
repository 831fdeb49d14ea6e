"""Puts a finished trace into the database."""

import hashlib

import msgspec

from analyzer._capture.recording.events import Observations
from analyzer._model.rows import Graph
from analyzer._store import dependencies
from analyzer._store.batch import Header
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import add_program, delete_rows, insert_rows
from analyzer._store.runs import add_run
from analyzer._store.stored_ids import StoredIds


def store_trace(database: Database, name: str, graph: Graph, observations: Observations, runtime: str) -> int:
    """Store a trace with its observations, and return its program id. If its ops really ran, that is stored as a run.

    The name goes to the newest trace. One that had it before stays, as `name@` and the start of its hash.
    """
    content = msgspec.structs.asdict(graph)
    del content["defect_checks"]  # which are no part of what a program is
    sha256 = hashlib.sha256(msgspec.msgpack.encode((name, content), enc_hook=list)).hexdigest()
    with database.transaction():
        program_id = add_program(database, Header(name, sha256, "trace", graph.version), graph)
        database.execute(query("programs.name_newest_trace"), name=name, newest=program_id)
        if any(op.kind == "grad" for op in graph.ops):
            _link_gradients_of_gradients(database, program_id)
        of_step = dict(observations)
        if (tensors := of_step.pop("_run_tensors", None)) is not None:
            shapes = ((end.name, graph.ssa_values[end.value_id].type.shape or ()) for end in graph.inputs)
            sizes = [f"{input_name}={list(shape)}" for input_name, shape in shapes]
            header = {"sha256": sha256, "runtime": f"{runtime} {graph.version or ''}".strip(), "is_fed": True}
            add_run(database, header | {"sizes": sizes}, tensors)
        _replace_observations(database, program_id, of_step)
    return program_id


def _link_gradients_of_gradients(database: Database, program_id: int) -> None:
    """Give each `grad` op the forward values that its results are computed from, as operands.

    The result of one `grad` may be differentiated by the next, so they are linked in order.
    """
    for op_id in database.column(query("gradients.unlinked_grad_ops"), program=program_id):
        database.execute(query("gradients.link_grad_op"), program=program_id, op=op_id)
    dependencies.renew(database.connection, [program_id])


def _replace_observations(database: Database, program_id: int, observations: Observations) -> None:
    """Store what this run's events did in place of the last run's, turning the graph's ids into the database's."""
    ids = StoredIds.of(database, program_id)
    for table, rows in observations.items():
        delete_rows(database, table, [program_id])
        insert_rows(database, table, [ids.stored_row(row) | {"program_id": program_id} for row in rows])
