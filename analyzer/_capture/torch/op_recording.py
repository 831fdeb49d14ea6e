"""Records the ops that torch runs, with what autograd made of each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from analyzer._capture.recording.calls import Call, Slots, Symbol
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.recording.tensors import Tracked
from analyzer._capture.torch import autograd_nodes, op_calls
from analyzer._capture.torch.autograd_nodes import Edge
from analyzer._capture.torch.custom_functions import CustomFunctions
from analyzer._capture.torch.modules import Modules
from analyzer._capture.torch.op_calls import op_of, tensors_in
from analyzer._capture.torch.tensors import TorchTensors, node_of
from analyzer._model.catalog import OpInfo
from analyzer._model.rows import Value

# Each result of these comes from one operand alone.
_ONE_BY_ONE = {"broadcast_tensors": "expand", "meshgrid": "expand", "atleast_1d": "view", "atleast_2d": "view"}


class OpRecording:
    """Passes the calls of torch's built-in functions on to the recorder."""

    def __init__(self, recorder: Recorder, facts: TorchTensors, modules: Modules) -> None:
        self._recorder, self._facts, self._modules = recorder, facts, modules
        self.functions = CustomFunctions(recorder, facts)
        self._first_number = autograd_nodes.next_number()
        self._values: dict[Edge, Value] = {}  # of the nodes that were made in the trace

    def catch_up(self) -> None:
        """Takes the user's current line, and records the custom functions that have returned since the last call."""
        self._recorder.source = self._recorder.sites.user_line()
        self.notice(self.functions.follow())

    def notice(self, tensors: Iterable[Any]) -> None:
        """Brings the recorder up to date on the tensors that a call is about to read."""
        for tensor in tensors:
            self._modules.declare_if_weight(tensor)
            tracked, edge = self._recorder.tensors.get(tensor), autograd_nodes.edge_of(tensor)
            if tracked is None and edge is not None and edge[0] >= self._first_number:
                self._record_unseen_node(tensor)
            elif tracked is None and tensor._base is not None and self._recorder.tensors.get(tensor._base):
                self.notice([tensor._base])
                self.record(Call(op_of("alias"), {"self": [tensor._base]}), {"out": [tensor]})
            value = self._recorder.notice(tensor).value
            if edge is not None:
                self._values[edge] = value

    def _record_unseen_node(self, tensor: Any) -> None:
        """Records what made a tensor out of sight, such as TorchScript, with the operands that autograd has for it."""

        def is_unknown(node: Any, place: int) -> bool:
            return not autograd_nodes.is_leaf_node(node) and (node._sequence_nr(), place) not in self._values

        inputs = []
        for node, place in dict.fromkeys(autograd_nodes.edges_behind([node_of(tensor)], is_unknown)):
            if autograd_nodes.is_leaf_node(node):
                self.notice([node.variable])
                inputs.append(node.variable)
            elif not is_unknown(node, place):  # its tensor may be gone by now
                inputs.append(stand_in := Symbol(False))
                self._recorder.tensors[stand_in] = Tracked(self._values[node._sequence_nr(), place])
        name = node_of(tensor).name().removesuffix("Backward")
        self._recorder.record(Call(op_of("function"), {"inputs": inputs}, {"name": name}), {"out": [tensor]}, False)

    def run(
        self, function: Callable[..., Any], info: OpInfo, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        """Calls a function that stands for an op, and records it."""
        operands = list(tensors_in((arguments, keywords)))
        self.notice(operands)
        first_number = autograd_nodes.next_number()
        result = function(*arguments, **keywords)
        if result is not NotImplemented:
            is_method = "Tensor" in getattr(function, "__qualname__", "")
            self.record_result(op_calls.call_of(info, is_method, arguments, keywords), result, first_number)
        return result

    def record_result(self, call: Call, result: Any, first_number: int) -> None:
        """Records a call that has returned. `first_number` is that of the first node that it may have made."""
        op_type, operands = call.info.op_type, [tensor for tensors in call.inputs.values() for tensor in tensors]
        results = op_calls.results_of(call.info, operands[0] if op_type == "setitem" else result)
        made = [tensor for tensors in results.values() for tensor in tensors]
        if op_type in _ONE_BY_ONE:
            for operand, tensor in zip(operands, made, strict=True):
                self.record_result(Call(op_of(_ONE_BY_ONE[op_type]), {"self": [operand]}), tensor, first_number)
            return
        if len(made) == 1 and any(made[0] is operand for operand in operands) and self._changes_nothing(call, made[0]):
            return
        if op_type == "tensor" and made and self._facts.has_history(made[0]):  # `as_tensor` only converts
            call = Call(op_of("to"), {"self": operands})
        if op_type == "data":
            self._facts.untracked.add(result, self._facts.write_count(operands[0]))
        if call.info.category != "unknown":
            call.info = op_calls.with_real_views(call, results)
        if self.functions.will_recompute:
            call.attributes["kept"] = []
        elif any(map(self._facts.has_history, made)):
            call.attributes["kept"] = self._kept(call, results, first_number)
        self.record(call, results)

    def _changes_nothing(self, call: Call, operand: Any) -> bool:
        """Whether a call that gave back its operand is no op, like many a `contiguous`. A dropout tells the mode."""
        if any(slot.writes is not None for slot in call.info.outputs) or call.info.category == "unknown":
            return False
        return not (call.info.kind.startswith("dropout") and self._facts.has_history(operand))

    def _kept(self, call: Call, results: Slots, first_number: int) -> list[str] | None:
        """The slots that the call's backward keeps, or None to go by the catalog."""
        if (kept := autograd_nodes.kept_slots(call.inputs, results, first_number)) is not None:
            return kept
        if call.info.op_type in ("setitem", "copy_"):
            return ["indices"] * ("indices" in call.inputs)
        # A product keeps one factor only for the gradient of the other.
        target = self._recorder.tensors[call.inputs["self"][0]].value
        return ["own"] if call.info.kind == "multiply" and target.stop_gradient else None

    def record(self, call: Call, results: Slots) -> None:
        made = [tensor for tensors in results.values() for tensor in tensors]
        will_recompute = self.functions.will_recompute
        if will_recompute and self._recorder.is_differentiated(call):
            for tensor in (tensor for tensor in made if tensor.is_floating_point() or tensor.is_complex()):
                self._facts.recomputed.add(tensor)
                if tensor._base is not None and call.info.outputs and call.info.outputs[0].writes is not None:
                    self._facts.recomputed.add(tensor._base)
        self._recorder.record(call, results, no_grad=not (torch.is_grad_enabled() or will_recompute))
        self.functions.note_call(call, made)
        for tensor in made:
            if edge := autograd_nodes.edge_of(tensor):
                self._values[edge] = self._recorder.tensors[tensor].value
