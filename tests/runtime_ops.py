"""A sound example of each op that onnx has none of: onnxruntime's own, those of `ai.onnx.ml`, and further forms.

An operand is a type and its sizes, such as `f2,3`, or numbers of that type after `=`. `_` omits it.
"""

import numpy as np
from onnx import helper

_DTYPES = {"f": "float32", "u": "uint8", "b": "int8", "i": "int32", "l": "int64", "t": "bool"}
_Q = "f=.1 u=3"  # a scale and a zero point
_HEADS = {"num_heads": 4, "kv_num_heads": 2}
_BLOCKS = {"K": 64, "N": 6, "block_size": 32}
_TREE = {
    "nodes_treeids": [0, 0, 0], "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0, 0, 0], "nodes_values": [0.5] * 3,
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0],
}  # fmt: skip
_SVM = {"kernel_type": "RBF", "kernel_params": [1.0, 0, 3], "support_vectors": [0.5] * 12}

# The op, its operands, how many results it has, and its attributes.
RUNTIME_OWN = [
    ("Attention", "f2,3,8 f8,24 f24 i2,3 _ f1,2,3,3", 1, {"num_heads": 2}),
    ("Attention", "f2,3,8 f8,24 f24 _ f2,2,2,5,4", 2, {"num_heads": 2, "unidirectional": 1}),
    ("QAttention", "u2,3,8 u8,24 f24 f=.1 f=.1 i2,3 u=1 u=1", 1, {"num_heads": 2}),
    ("MultiHeadAttention", "f2,3,8 f2,5,8 f2,5,12 f28 i2,5 f1,2,3,5", 1, {"num_heads": 2}),
    ("MultiHeadAttention", "f2,3,8 f2,3,8 f2,3,8 _ _ _ f2,2,5,4 f2,2,5,4", 3, {"num_heads": 2}),
    ("GroupQueryAttention", "f1,3,128 _ _ f1,2,5,16 f1,2,5,16 i1=7 i=8 f8,8 f8,8", 3, _HEADS | {"do_rotary": 1}),
    ("GroupQueryAttention", "f2,1,32 f2,1,16 f2,1,16 f2,2,5,8 f2,2,5,8 i2=5 i=6", 3, _HEADS),
    ("GroupQueryAttention", "f2,3,32 f2,3,16 f2,3,16 _ _ i2=2 i=3", 3, _HEADS),
    ("GroupQueryAttention", "f1,1,64 _ _ f1,2,20,8 f1,2,20,8 i1=5 i=6", 3, _HEADS),
    ("RotaryEmbedding", "f2,3,16 l2,3 f9,4 f9,4", 1, {"num_heads": 2}),
    ("RotaryEmbedding", "f2,2,3,8 l1=0 f9,2 f9,2", 1, {"num_heads": 2, "rotary_embedding_dim": 4}),
    ("MatMulNBits", "f2,3,64 u6,2,16 f6,2 u6,1 _ f6", 1, _BLOCKS),
    ("MatMulNBits", "f3,64 u6,2,32 f12", 1, _BLOCKS | {"bits": 8}),
    ("MatMulBnb4", "f3,64 u192 f12", 1, _BLOCKS | {"quant_type": 1}),
    ("MatMulBnb4", "f3,6 u192 f12", 1, _BLOCKS | {"quant_type": 1, "transB": 0}),
    ("GatherBlockQuantized", "u5,32 l2,3 f5,2 u5,1", 1, {"block_size": 32}),
    ("GatherBlockQuantized", "u5,32 l2,3 f5,2", 1, {"block_size": 16, "bits": 8}),
    ("MoE", "f2,3,8 f6,4 f4,12,8 f4,12 f4,8,12 f4,8", 1, {"k": 2}),
    ("MoE", "f6,8 f6,4 f4,24,8 _ f4,8,12", 1, {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}),
    (
        "QMoE",
        "f6,8 f6,4 u4,24,4 f4,24 _ u4,8,6 f4,8",
        1,
        {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "expert_weight_bits": 4},
    ),
    ("SkipLayerNormalization", "f2,3,8 f2,3,8 f8 f8 f8", 1, {}),
    ("SkipSimplifiedLayerNormalization", "f2,3,8 f2,3,8 f8", 1, {}),
    ("EmbedLayerNormalization", "i2,3 i2,3 f5,8 f9,8 f2,8 f8 f8 i2,3", 2, {}),
    ("BiasGelu", "f2,8 f8", 1, {}),
    ("FastGelu", "f2,8 f8", 1, {}),
    ("QuickGelu", "f2,8", 1, {}),
    ("FusedMatMul", "f2,3,4 f2,5,4", 1, {"transB": 1}),
    ("FusedMatMul", "f3,2,4 f4,2,5", 1, {"transBatchA": 1, "transBatchB": 1}),
    ("FusedGemm", "f3,4 f4,5 f5", 1, {"activation": "Relu"}),
    ("FusedConv", "f1,2,5,5 f3,2,3,3 f3 f1,3,3,3", 1, {"activation": "Relu"}),
    ("DynamicQuantizeMatMul", "f3,4 b4,5 f5 b5 f5", 1, {}),
    ("MatMulIntegerToFloat", "u3,4 b4,5 f=.1 f5 u=1 b5 f5", 1, {}),
    ("QGemm", f"u3,4 {_Q} u4,5 f5 u5 i5 {_Q}", 1, {}),
    ("QGemm", f"u3,4 {_Q} u4,5 {_Q}", 1, {}),
    ("DynamicQuantizeLSTM", "f3,2,4 u1,4,20 u1,5,20 f1,40 _ f1,2,5 f1,2,5 _ f1 u1 f1 u1", 3, {"hidden_size": 5}),
    ("QLinearAdd", f"u2,3 {_Q} u2,3 {_Q} {_Q}", 1, {}),
    ("QLinearMul", f"u2,3 {_Q} u1,3 {_Q} {_Q}", 1, {}),
    ("QLinearSigmoid", f"u2,3 {_Q} {_Q}", 1, {}),
    ("QLinearLeakyRelu", f"u2,3 {_Q} {_Q}", 1, {}),
    ("QLinearSoftmax", f"u2,3 {_Q} {_Q}", 1, {"opset": 13}),
    ("QLinearAveragePool", f"u1,2,4,4 {_Q} {_Q}", 1, {"kernel_shape": [2, 2]}),
    ("QLinearGlobalAveragePool", f"u1,2,4,4 {_Q} {_Q}", 1, {}),
    ("QLinearConcat", f"{_Q} u2,3 {_Q} u2,4 {_Q}", 1, {"axis": 1}),
    ("QLinearWhere", f"t2,3 u2,3 {_Q} u2,3 {_Q} {_Q}", 1, {}),
    ("QLinearConv", f"u1,5,5,2 {_Q} u3,2,3,3 f3 u=1 {_Q} i3", 1, {"channels_last": 1}),
    ("QuantizeLinear", f"f2,3 {_Q}", 1, {}),
    ("DequantizeLinear", "u2,3 f3 u3", 1, {"axis": 1}),
    ("Unique", "f70", 3, {}),
    ("CDist", "f3,4 f5,4", 1, {}),
    ("ExpandDims", "f2,3 i=1", 1, {}),
    ("Range", "i=1 i=7", 1, {}),
]
STANDARD = [
    ("LayerNormalization", "f2,3,6 f6 f6", 1, {}),
    ("SimplifiedLayerNormalization", "f2,3,6 f6", 1, {}),
    ("Conv", "f1,4,5,5 f6,2,3,3 f6", 1, {"group": 2}),
    ("ConvTranspose", "f1,2,5,5 f2,3,3,3 f3", 1, {}),
    ("ConvTranspose", "f1,2,5,5 f2,3,2,1", 1, {"strides": [3, 2], "auto_pad": "SAME_UPPER"}),
    ("Resize", "f1,1,100,90 _ f4=1,1,.7,.7", 1, {}),
    ("STFT", "f2,40,1 l=5 f16", 1, {"onesided": 0}),
]
CLASSICAL = [
    (
        "LinearClassifier",
        "f5,4",
        2,
        {"coefficients": [0.5] * 12, "intercepts": [0.0] * 3, "classlabels_ints": [0, 1, 2]},
    ),
    (
        "LinearClassifier",
        "f5,4",
        2,
        {"coefficients": [0.5] * 4, "intercepts": [0.0], "classlabels_strings": ["a", "b"]},
    ),
    ("LinearRegressor", "f5,4", 1, {"coefficients": [0.5] * 8, "intercepts": [0.0] * 2, "targets": 2}),
    (
        "SVMRegressor",
        "f5,4",
        1,
        _SVM | {"n_supports": 300, "support_vectors": [0.1] * 1200, "coefficients": [0.5] * 300, "rho": [0.1]},
    ),
    (
        "SVMClassifier",
        "f5,3",
        2,
        _SVM
        | {
            "vectors_per_class": [1] * 4,
            "coefficients": [0.5] * 12,
            "rho": [0.1] * 6,
            "classlabels_ints": [0, 1, 2, 3],
        },
    ),
    (
        "TreeEnsembleClassifier",
        "f5,4",
        2,
        _TREE
        | {"class_treeids": [0, 0], "class_nodeids": [1, 2], "class_ids": [0, 1], "class_weights": [1.0, 1.0]}
        | {"classlabels_int64s": [0, 1]},
    ),
    (
        "TreeEnsembleRegressor",
        "f5,4",
        1,
        _TREE
        | {"target_treeids": [0, 0], "target_nodeids": [1, 2], "target_ids": [0, 0], "target_weights": [1.0, 2.0]}
        | {"n_targets": 1},
    ),
    ("Scaler", "f5,4", 1, {"offset": [0.5] * 4, "scale": [2.0] * 4}),
    ("Normalizer", "f5,4", 1, {"norm": "L1"}),
    ("Imputer", "f5,4", 1, {"imputed_value_floats": [1.0]}),
    ("OneHotEncoder", "l5,2", 1, {"cats_int64s": [0, 1, 2]}),
    ("FeatureVectorizer", "f5,2 f5,3", 1, {"inputdimensions": [2, 3]}),
    ("CategoryMapper", "l5,2", 1, {"cats_int64s": [1], "cats_strings": ["a"]}),
]
OPSETS = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 3}


def _operand(text):
    sizes, _, numbers = text[1:].partition("=")
    shape = [int(size) for size in sizes.split(",") if size]
    return np.resize(np.array((numbers or "1").split(","), "float64"), shape).astype(_DTYPES[text[0]])


def example(op_type, operands, results, attributes, domain=""):
    """A node, and an array for each of its operands by name."""
    names = ["" if text == "_" else f"operand_{place}" for place, text in enumerate(operands.split())]
    node = helper.make_node(
        op_type, names, [f"result_{place}" for place in range(results)], domain=domain, **attributes
    )
    return node, {name: _operand(text) for name, text in zip(names, operands.split(), strict=True) if name}


def examples():
    for domain, rows in (("com.microsoft", RUNTIME_OWN), ("", STANDARD), ("ai.onnx.ml", CLASSICAL)):
        yield from (example(*row, domain) for row in rows)
