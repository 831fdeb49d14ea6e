"""Infers the shapes of ONNX files with another tool. It runs in torch's environment.

Usage: python -m benchmarks.shape_tools onnxruntime|onnx-tool FILE...
"""

import sys
from contextlib import suppress

import numpy as np
import onnx

from benchmarks.stopwatch import stopwatch

tool, *paths = sys.argv[1:]
if tool == "onnxruntime":
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
else:
    import onnx_tool

with stopwatch():
    for path in paths:
        model = onnx.load(path)
        with suppress(Exception):  # a file on which it gives up only saves it time
            if tool == "onnxruntime":
                SymbolicShapeInference.infer_shapes(model, auto_merge=True)
            else:
                types = {end.name: end.type.tensor_type for end in model.graph.input}
                sizes = {"h": 64, "w": 64}
                feeds = {
                    name: np.ones(
                        [dim.dim_value or sizes.get(dim.dim_param, 2) for dim in tensor_type.shape.dim],
                        onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type),
                    )
                    for name, tensor_type in types.items()
                }
                graph = onnx_tool.Model(model).graph
                graph.shape_infer(feeds)
                graph.profile()
