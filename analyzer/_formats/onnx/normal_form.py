"""Brings a model into the form that onnx's own tools need.

Runtimes accept unsorted nodes and the domain `ai.onnx`. onnx's checker and its shape inference do not.
"""

from graphlib import TopologicalSorter

from onnx import FunctionProto, ModelProto

from analyzer._formats.onnx import syntax


def normalize(model: ModelProto) -> None:
    """Sorts each block's nodes topologically, and spells the default domain as the empty string, in place.

    Raises graphlib.CycleError for nodes that have no order.
    """
    importers: list[ModelProto | FunctionProto] = [model, *model.functions]
    for importer in importers:
        if any(opset.domain == "ai.onnx" for opset in importer.opset_import):
            opsets = syntax.opsets(importer)
            del importer.opset_import[:]
            for domain, version in opsets.items():
                importer.opset_import.add(domain=domain, version=version)
    for block in reversed(syntax.blocks(model)):  # sorting a block moves the bodies in it
        for node in block.node:
            if node.domain == "ai.onnx":
                node.domain = ""
        _sort(block)


def _sort(block: syntax.Block) -> None:
    """Sorts a block's nodes topologically, unless they are in order already."""
    nodes = list(block.node)
    writers = {name: place for place, node in reversed(list(enumerate(nodes))) for name in node.output if name}
    needs = {
        place: [writers[name] for name in sorted(syntax.operands(node) & writers.keys(), key=writers.__getitem__)]
        for place, node in enumerate(nodes)
    }
    if any(earlier >= place for place, before in needs.items() for earlier in before):
        ranks = {id(nodes[place]): rank for rank, place in enumerate(TopologicalSorter(needs).static_order())}
        block.node.sort(key=lambda node: ranks[id(node)])
