"""What torch's own tables do not say of its ops. Model-labelled."""

from typing import Any

# Ops that Python cannot call, or that only one backend or torch's own tests do.
LEFT_OUT = r"_.*|.*_backward.*|.*_copy|(cudnn|miopen|mkldnn|fbgemm|thnn|slow|q|quantized|sym|sparse|nested|fake)_.*"
KEPT_ANYWAY = (
    r"_amp_foreach_non_finite_check_and_unscale_|_amp_update_scale_|_weight_norm|index_copy|_grouped_mm|"
    r"_pack_padded_sequence|_pad_packed_sequence|_foreach_(add|sub|mul|div|lerp|copy|zero)_|_softmax|_log_softmax|"
    r"_upsample_(nearest_exact\dd|\w+_aa)"
)

# The PIR op that does the same job. Any other op's kind is its own name, without the underscore of an in-place form.
KINDS = {
    "add": "add",
    "subtract": "sub rsub",
    "multiply": "mul",
    "divide": "div true_divide",
    "cast": "to",
    "cast_like": "type_as",
    "assign": "clone contiguous alias",
    "reshape": "view view_as reshape_as unflatten ravel",
    "transpose": "t permute swapaxes swapdims movedim moveaxis numpy_T mT",
    "concat": "cat concatenate",
    "split": "chunk split_with_sizes tensor_split unsafe_chunk",
    "slice": "select narrow",
    "expand": "broadcast_to",
    "tile": "repeat",
    "gather_nd": "index",
    "take_along_axis": "gather take_along_dim",
    "put_along_axis": "scatter scatter_add",
    "clip": "clamp clamp_min clamp_max",
    "equal": "eq",
    "equal_all": "equal",
    "not_equal": "ne",
    "less_than": "lt less",
    "less_equal": "le",
    "greater_than": "gt greater",
    "greater_equal": "ge",
    "neg": "negative",
    "trunc": "fix",
    "p_norm": "norm linalg_vector_norm linalg_norm",
    "matmul": "mm linalg_matmul",
    "linear_v2": "linear",
    "conv2d": "conv1d",
    "conv2d_transpose": "conv_transpose1d conv_transpose2d",
    "conv3d_transpose": "conv_transpose3d",
    "rnn": "lstm gru rnn_tanh rnn_relu",
    "pool2d": "max_pool1d max_pool2d avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d",
    "pool3d": "max_pool3d avg_pool3d adaptive_avg_pool3d",
    "nearest_interp": "upsample_nearest1d upsample_nearest2d upsample_nearest3d",
    "bilinear_interp": "upsample_bilinear2d",
    "bicubic_interp": "upsample_bicubic2d",
    "grid_sample": "grid_sampler",
    "softmax": "_softmax special_softmax",
    "log_softmax": "_log_softmax special_log_softmax",
    "logsigmoid": "log_sigmoid",
    "dropout_nd": "feature_dropout",
    "cross_entropy_with_softmax": "cross_entropy_loss",
    "sigmoid_cross_entropy_with_logits": "binary_cross_entropy_with_logits",
    "bce_loss": "binary_cross_entropy",
    "nll_loss": "nll_loss_nd",
    "kldiv_loss": "kl_div",
    "full_like": "zeros_like ones_like new_zeros new_ones new_full",
    "empty_like": "new_empty new_empty_strided",
    "check_finite_and_unscale": "_amp_foreach_non_finite_check_and_unscale",
    "update_loss_scaling": "_amp_update_scale",
}

# The names that PIR has for the same operands and attributes.
CANONICAL = {
    "self": "x", "input": "x", "other": "y", "mat2": "y", "tensors": "x", "dim": "axis", "eps": "epsilon",
    "stride": "strides", "padding": "paddings", "dilation": "dilations", "train": "training_mode",
    "training": "training_mode", "running_mean": "mean", "running_var": "variance", "target": "label",
}  # fmt: skip
_OF_NORMS = {"weight": "scale", "momentum": "update_rate"}  # Paddle's momentum is 1 less this
CANONICAL_BY_KIND = {
    **dict.fromkeys(("batch_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm"), _OF_NORMS),
    **{kind: {"weight": "filter"} for kind in ("conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose")},
    "addmm": {"self": "input", "mat1": "x"},
    "baddbmm": {"self": "input", "batch1": "x", "batch2": "y"},
    "embedding": {"indices": "x"},
    "rnn": {"data": "x"},
}

# A composite op has the gradients of the ops that it calls, which no table lists. These operands get none.
ONLY_LOOKED_AT = {
    **dict.fromkeys(("view_as", "reshape_as", "expand_as", "type_as", "to"), ("other",)),
    **dict.fromkeys(("batch_norm", "instance_norm"), ("running_mean", "running_var")),
    **dict.fromkeys(("cosine_embedding_loss", "hinge_embedding_loss"), ("target",)),
}
COMPOSITES_WITHOUT_GRADIENT = (
    r"arg(sort|where)|is[a-z]+|one_hot|(greater|less|not)(_equal)?|nonzero_numpy|item|allclose"
)
WITH_GRADIENT_BY_HAND = {"copy_"}
TO_PYTHON = {"item", "equal", "allclose", "is_nonzero"}  # their results leave the graph


def _own(op_type: str, kind: str, inputs: dict[str, dict[str, Any]], output: dict[str, Any], **facts: Any) -> Any:
    takes_gradient = any(slot.get("takes_gradient") for slot in inputs.values())
    return {
        "op_type": op_type,
        "kind": kind,
        "has_gradient": takes_gradient,
        "forward_only": not takes_gradient,
        "inputs": [{"name": name, "takes_gradient": False} | slot for name, slot in inputs.items()],
        "outputs": [{"name": "out"} | output],
    } | facts


_TAKES, _MANY = {"takes_gradient": True}, {"is_list": True, "optional": True}
_SELF = {"canonical": "x"}
# What torch does without an ATen op, or with several.
OWN_OPS = [
    _own("tensor", "to_tensor", {"self": _SELF | _MANY}, {}),
    _own("data", "detach", {"self": _SELF}, {"views": 0}),
    _own("numpy", "numpy", {"self": _SELF}, {}, effect="io"),
    _own("tolist", "numpy", {"self": _SELF}, {}, effect="io"),
    _own("getitem", "slice", {"self": _SELF | _TAKES, "indices": _MANY}, {"views": 0}),
    _own("setitem", "set_value", {"self": _SELF | _TAKES, "indices": _MANY, "values": _TAKES}, {"writes": 0}),
    _own("optimizer_update", "optimizer_update", {"self": _SELF | _MANY}, {"writes": 0, "is_list": True}),
    _own(
        "function",
        "pylayer",
        {
            "inputs": _TAKES | _MANY,
            "captured": {"takes_gradient": None} | _MANY,
            "results": _MANY,
            "saved": {"saved": True} | _MANY,
        },
        {"is_list": True},
    ),
    _own("checkpoint", "checkpoint", {"results": _TAKES | _MANY, "saved": {"saved": True} | _MANY}, {"is_list": True}),
]
