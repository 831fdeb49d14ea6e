"""Shape rules for lists of tensors, and for Paddle's ops on sequences that are laid end to end."""

from analyzer._analyses.shapes.algebra import Dim
from analyzer._analyses.shapes.node import (
    COMMON_RULES,
    MAX_FOLLOWED_ELEMENTS,
    Node,
    Result,
    Shape,
    Tensor,
    Unknown,
    rule,
)
from analyzer._analyses.shapes.rules.layout import pieces


def _items(node: Node) -> list[Tensor]:
    if (items := node.x.items) is None:
        raise Unknown
    return list(items)


@rule("combine sequence_construct")
def _pack(node: Node) -> Tensor:
    return Tensor(items=tuple(tensor for tensors in node.operands.values() for tensor in tensors))


@rule("unpack")
def _unpack(node: Node) -> list[Result]:
    return [next(map(list, node.operands.values()))]


@rule("sequence_insert")
def _insert(node: Node) -> Tensor:
    items = _items(node)
    items.insert((node.integers("position") or [len(items)])[0], node["tensor"])
    return Tensor(items=tuple(items))


@rule("array_read")
def _read(node: Node) -> Tensor:
    return _items(node)[(node.integers("position") or [])[0]]


@rule("split_to_sequence")
def _split(node: Node) -> Tensor:
    axis, given = node.axis(len(node.x.dims)), node.get("split")
    total, sizes = node.x.dims[axis], node.sizes("split") or [1]
    if not given or not given.dims:
        size = sizes[0]
        if not (isinstance(total, int) and isinstance(size, int)) or total > size * MAX_FOLLOWED_ELEMENTS:
            raise Unknown
        sizes = [min(size, total - start) for start in range(0, total, size)]
    return Tensor(items=tuple(pieces(node.x, axis, sizes, bool(given or node.attribute("keepdims", default=1)))))


@rule("concat_from_sequence")
def _join(node: Node) -> Shape | Tensor | list[Result]:
    node.operands = {"x": _items(node)}
    return COMMON_RULES["stack" if node.attribute("new_axis") else "concat"](node)


@rule("sequence_pool")
def _by_sequence(node: Node) -> Shape:
    count: Dim = node.fresh()
    return count, *node.x.dims[1:]


@rule("crf_decoding")
def _best_path(node: Node) -> Shape:
    shape = node["emission"].dims
    return shape[:2] if "length" in node.operands else (shape[0], 1)


@rule("viterbi_decode")
def _viterbi(node: Node) -> list[Result]:
    batch = node["potentials"].dims[0]
    return [(batch,), (batch, node.fresh())]
