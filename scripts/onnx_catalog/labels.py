"""What ONNX's schemas do not say of an op. Model-labelled from the op's name and signature."""

# The PIR op that does the same job. Any other op's kind is its own name in snake case.
KINDS = {
    "And": "logical_and", "ArgMax": "argmax", "ArgMin": "argmin", "AveragePool": "pool2d",
    "BatchNormalization": "batch_norm", "Constant": "full", "ConstantOfShape": "full_with_tensor", "Conv": "conv2d",
    "ConvTranspose": "conv2d_transpose", "CumProd": "cumprod", "CumSum": "cumsum", "DeformConv": "deformable_conv",
    "DepthToSpace": "pixel_shuffle", "Div": "divide", "GatherElements": "take_along_axis", "GeGLU": "geglu",
    "GlobalAveragePool": "pool2d", "GlobalMaxPool": "pool2d", "Greater": "greater_than",
    "GreaterOrEqual": "greater_equal", "GroupNormalization": "group_norm", "HardSigmoid": "hardsigmoid",
    "HardSwish": "hardswish", "Identity": "assign", "InstanceNormalization": "instance_norm", "IsInf": "isinf",
    "IsNaN": "isnan", "LayerNormalization": "layer_norm", "Less": "less_than", "LessOrEqual": "less_equal",
    "LogCumSumExp": "logcumsumexp", "Loop": "while", "LpPool": "lp_pool2d", "MatMul": "matmul", "Max": "maximum",
    "MaxPool": "pool2d", "MaxRoiPool": "roi_pool", "MaxUnpool": "unpool", "Mean": "mean_n", "Min": "minimum",
    "Mod": "remainder", "Mul": "multiply", "NegativeLogLikelihoodLoss": "nll_loss", "NonMaxSuppression": "nms",
    "NonZero": "nonzero", "Not": "logical_not", "Or": "logical_or", "PRelu": "prelu", "Pack": "pack_bits",
    "Pow": "elementwise_pow", "RMSNormalization": "rms_norm", "RandomNormal": "gaussian", "RandomUniform": "uniform",
    "Range": "arange", "ReduceLogSumExp": "logsumexp", "ReduceMax": "max", "ReduceMean": "mean", "ReduceMin": "min",
    "ReduceProd": "prod", "ReduceSum": "sum", "Scatter": "put_along_axis", "ScatterElements": "put_along_axis",
    "SequenceAt": "array_read", "SequenceEmpty": "create_array", "SequenceLength": "array_length", "Size": "numel",
    "SoftmaxCrossEntropyLoss": "cross_entropy_with_softmax", "SpaceToDepth": "pixel_unshuffle", "Sub": "subtract",
    "Sum": "add_n", "SwiGLU": "swiglu", "TopK": "topk", "Unpack": "unpack_bits", "Xor": "logical_xor",
    "ai.onnx.preview.training.Adagrad": "adagrad", "ai.onnx.preview.training.Adam": "adam",
    "ai.onnx.preview.training.Momentum": "momentum",
}  # fmt: skip

CATEGORIES = {
    "constant": {"Constant"},
    "branch": {"If"},
    "loop": {"Loop", "Scan", "SequenceMap"},
    "quantize": {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"},
    "gradient": {"ai.onnx.preview.training.Gradient"},
    "optimizer": {f"ai.onnx.preview.training.{name}" for name in ("Adagrad", "Adam", "Momentum")},
}

RANDOM = {
    "Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike",
}  # fmt: skip

# The inputs that take a gradient, where the schema is silent; the op's other inputs take none.
TAKES_GRADIENT = {
    "Attention": {"Q", "K", "V", "attn_mask", "past_key", "past_value"},
    # The schema calls the running statistics differentiable. They are averaged, and never trained.
    "BatchNormalization": {"X", "scale", "B"},
    "ConcatFromSequence": {"input_sequence"},
    "DeformConv": {"X", "W", "offset", "B", "mask"},
    "LayerNormalization": {"X", "Scale", "B"},
    "Loop": {"v_initial"},
    "Optional": {"input"},
    "OptionalGetElement": {"input"},
    "RMSNormalization": {"X", "scale"},
    "ReverseSequence": {"input"},
    "RoiAlign": {"X"},
    "RotaryEmbedding": {"X", "cos_cache", "sin_cache"},
    "Scan": {"initial_state_and_scan_inputs"},
    "SequenceAt": {"input_sequence"},
    "SequenceConstruct": {"inputs"},
    "SequenceErase": {"input_sequence"},
    "SequenceInsert": {"input_sequence", "tensor"},
    "SequenceMap": {"input_sequence", "additional_inputs"},
    "SplitToSequence": {"input"},
    "Upsample": {"X"},
    "If": set(),
}
TAKES_NO_GRADIENT = {
    "Bernoulli", "ConstantOfShape", "ConvInteger", "EyeLike", "Multinomial", "NonMaxSuppression",
    "OptionalHasElement", "QLinearConv", "RandomNormalLike", "RandomUniformLike", "Range", "SequenceLength",
    "StringNormalizer",
}  # fmt: skip

# The schema denies these inputs a gradient although the result is smooth in them, so the catalog says neither.
DISPUTED = {
    "AffineGrid": {"theta"},
    "CausalConvWithState": {"past_state"},
    "Clip": {"min", "max"},
    "DFT": {"input"},
    "GRU": {"initial_h"},
    "GridSample": {"grid"},
    "LSTM": {"initial_h", "initial_c"},
    "LinearAttention": {"past_state"},
    "Mod": {"B"},
    "Pad": {"constant_value"},
    "RNN": {"initial_h"},
    "STFT": {"signal", "window"},
}

AUXILIARY = {
    "BatchNormalization": {"running_mean", "running_var"},
    "Dropout": {"mask"},
    "LayerNormalization": {"Mean", "InvStdDev"},
}

# Names in the PIR op of the same kind. The first operand and result, and the second of a binary op, go by place.
CANONICAL = {
    "batch_norm": {"scale": "scale", "B": "bias", "input_mean": "mean", "input_var": "variance"},
    "cast": {"to": "dtype"},
    "conv2d": {"B": "bias", "group": "groups", "pads": "paddings"},
    "conv2d_transpose": {"B": "bias", "group": "groups", "pads": "paddings"},
    "dropout": {"ratio": "p", "training_mode": "training_mode"},
    "gather": {"indices": "index"},
    "gather_nd": {"indices": "index"},
    "group_norm": {"num_groups": "groups"},
    "instance_norm": {"B": "bias"},
    "layer_norm": {"Scale": "scale", "B": "bias", "axis": "begin_norm_axis"},
    "leaky_relu": {"alpha": "negative_slope"},
    "pool2d": {"kernel_shape": "kernel_size", "pads": "paddings"},
    "prelu": {"slope": "alpha"},
    "tile": {"repeats": "repeat_times"},
    "topk": {"K": "k"},
    "where": {"X": "x", "Y": "y"},
    **{kind: {"axes": "axis"} for kind in ("squeeze", "unsqueeze")},
    **{kind: {"axes": "axis", "keepdims": "keepdim"} for kind in ("logsumexp", "max", "mean", "min", "prod", "sum")},
}

# onnxruntime's ops that run a compiled model, which may do anything.
OPAQUE = {"EPContext", "Snpe"}
