"""Paddle's side: `python -m benchmarks.with_paddle WORK FOLDER`, in the Paddle that writes that format."""

import sys
from pathlib import Path
from typing import Any

import paddle

from benchmarks.stopwatch import stopwatch


def load(path: Path) -> Any:
    if path.suffix == ".pdmodel":
        return paddle.static.Program.parse_from_string(path.read_bytes())
    program = paddle.static.Program()
    paddle.base.core.deserialize_pir_program(str(path), program)
    return program


def remove_dead_ops(path: Path) -> None:
    program = load(path)
    if path.suffix == ".pdmodel":
        program._prune_with_input([], [op for op in program.global_block().ops if op.type == "fetch"])
    else:
        passes = paddle.pir.PassManager()
        passes.add_pass("dead_code_elimination_pass", {})
        passes.run(program)


def find_gradient_path(path: Path) -> None:
    from paddle.autograd import backward_utils, ir_backward

    program = load(path)
    block = program.global_block()
    stopped = backward_utils.ValueSet()
    backward_utils.update_no_grad_set_by_stopgradient(block, stopped)
    outputs = backward_utils.ValueSet([op.operand_source(0) for op in block.ops if op.name() == "pd_op.fetch"])
    ir_backward.prune_ops(block.ops, backward_utils.ValueSet(), outputs, stopped)


def main(work: str, folder: str) -> None:
    paddle.enable_static()
    function = {"load": load, "dead-ops": remove_dead_ops, "gradients": find_gradient_path}[work]
    with stopwatch():
        for path in sorted(Path(folder).iterdir()):
            function(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
