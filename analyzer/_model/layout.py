"""A Graph's rows by what holds them, so that a writer can walk them beside the file."""

from analyzer._model.rows import Block, Graph, Op, Value


class Layout:
    """An index of a graph: the ops and arguments of each block, and the bodies and results of each op."""

    def __init__(self, graph: Graph) -> None:
        self.ops: list[list[Op]] = [[] for _ in graph.blocks]  # by block
        self.bodies: dict[int, list[Block]] = {}  # by op
        self.results: dict[int, list[Value]] = {}  # by op, those that the file lists
        self.arguments: dict[int, list[Value]] = {}  # by block
        for op in graph.ops:
            self.ops[op.block_id].append(op)
        for block in graph.blocks:
            if block.parent_op_id is not None:
                self.bodies.setdefault(block.parent_op_id, []).append(block)
        for value in graph.ssa_values:
            if value.origin == "argument":
                self.arguments.setdefault(value.block_id, []).append(value)
            elif value.position is not None and value.op_id is not None:
                self.results.setdefault(value.op_id, []).append(value)
