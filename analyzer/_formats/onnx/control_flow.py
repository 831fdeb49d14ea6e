"""How If, Loop, Scan and SequenceMap hand values to and from their bodies. The reader and the writer share it."""

from typing import NamedTuple

from onnx import GraphProto, NodeProto

from analyzer._formats.onnx import syntax


class Lane(NamedTuple):
    """One thing that passes through a body, by its place in each list that it is in.

    With both `argument` and `yielded`, it is carried from round to round.
    """

    operand: int | None = None
    argument: int | None = None
    yielded: int | None = None
    result: int | None = None

    @property
    def is_condition(self) -> bool:
        return self.yielded is not None and self.result is None


def lanes(node: NodeProto, bodies: list[GraphProto]) -> list[Lane] | None:
    """The lanes of an If, a Loop, a Scan or a SequenceMap.

    None for any other op, and for one whose lists do not fit together.
    """
    if not bodies:
        return None
    counts = len(node.input), len(syntax.arguments(node, bodies[0])), len(bodies[0].output), len(node.output)
    operands, arguments, yields, results = counts
    match syntax.node_type(node), len(bodies):
        case "If", 2 if all(len(body.output) == results for body in bodies):
            return [Lane(yielded=k, result=k) for k in range(results)]
        case "Loop", 1 if arguments == max(operands, 2) and yields == results + 1 and results >= arguments - 2:
            carried = [Lane(k + 2, k + 2, k + 1, k) for k in range(arguments - 2)]
            return [Lane(1, 1, 0), *carried, *(Lane(yielded=k + 1, result=k) for k in range(len(carried), results))]
        case "Scan", 1 if operands - arguments in (0, 1) and yields == results:
            skipped = operands - arguments  # opset 8 starts with the sequence lengths
            states = arguments - next((a.i for a in node.attribute if a.name == "num_scan_inputs"), 0)
            if 0 <= states < arguments and states <= results:
                return _scanning(skipped, states, arguments, results)
        case "SequenceMap", 1 if operands == arguments and yields == results:
            return _scanning(0, 0, arguments, results)
    return None


def _scanning(skipped: int, states: int, arguments: int, results: int) -> list[Lane]:
    """The lanes of a Scan or a SequenceMap: its states, then its scanned inputs, then its collected outputs."""
    return [
        *(Lane(k + skipped, k, k, k) for k in range(states)),
        *(Lane(k + skipped, k) for k in range(states, arguments)),
        *(Lane(yielded=k, result=k) for k in range(states, results)),
    ]
