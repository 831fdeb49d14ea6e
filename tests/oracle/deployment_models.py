"""Small exported models, each about one op or one form of an op, to put to converters and runtimes."""

import fcntl
import hashlib
from pathlib import Path

from tests.oracle import SUFFIX, call

IMAGE, VOLUME, ANY_SIZE = [None, 4, 8, 8], [None, 4, 8, 8, 8], [None, 4, None, None]


def exported(version):
    """The program file of each model that this Paddle can export, by name. Exported on first use."""
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    folder = Path(__file__).resolve().parents[2] / ".cache" / "deployment" / recipe / version
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            call(version, "deployment_models.export", folder=folder)
            (folder / "done").touch()
    return {path.parent.name: path for path in sorted(folder.glob(f"*/model{SUFFIX[version]}"))}


def export(folder):
    import paddle

    class Model(paddle.nn.Layer):
        """Every model gets a weight, since some tools insist on a weights file."""

        def __init__(self, step):
            super().__init__()
            self.shift = self.create_parameter([1])
            self.step = step

        def forward(self, x):
            return self.step(x + self.shift)

    for name, (shape, step) in _models(paddle).items():
        model = Model(step)
        model.eval()
        static = paddle.jit.to_static(model, [paddle.static.InputSpec(shape, "float32", "x")], full_graph=True)
        paddle.jit.save(static, str(Path(folder, name, "model")))


def _models(paddle):
    """`FORM+KIND` names a form that some target refuses, and `opset+KIND` an op that old ONNX opsets lack."""
    nn, functional = paddle.nn, paddle.nn.functional
    models = {
        "plain": (IMAGE, nn.Conv2D(4, 4, 3)),
        "branch": (IMAGE, lambda x: paddle.static.nn.cond(x.sum() > 0, x.exp, x.tanh)),
        "loop": (IMAGE, lambda x: paddle.static.nn.while_loop(lambda y: y.sum() < 9, lambda y: [y.exp()], [x])[0]),
        "float64": (IMAGE, lambda x: paddle.tanh(x.astype("float64") / x.astype("float64").sum())),
        "adaptive-dynamic+pool2d": (ANY_SIZE, nn.AdaptiveAvgPool2D(2)),
        "adaptive-dynamic+pool3d": ([None, 4, None, None, None], nn.AdaptiveAvgPool3D(2)),
        "channels-last+conv2d": (IMAGE, nn.Conv2D(8, 4, 3, data_format="NHWC")),
        "channels-last+conv3d": (VOLUME, nn.Conv3D(8, 4, 3, data_format="NDHWC")),
        "channels-last+conv2d_transpose": (IMAGE, nn.Conv2DTranspose(8, 4, 3, data_format="NHWC")),
        "channels-last+depthwise_conv2d": (IMAGE, nn.Conv2D(8, 8, 3, groups=8, data_format="NHWC")),
        "channels-last+pool2d": (IMAGE, nn.MaxPool2D(2, data_format="NHWC")),
        "channels-last+pool3d": (VOLUME, nn.MaxPool3D(2, data_format="NDHWC")),
        "beta+softplus": (IMAGE, nn.Softplus(beta=2)),
        "threshold+softplus": (IMAGE, nn.Softplus(threshold=5)),
        "global_pool": (ANY_SIZE, nn.AdaptiveAvgPool2D(1)),
        "static_adaptive_pool": (IMAGE, nn.AdaptiveAvgPool2D(2)),
        "softplus": (IMAGE, nn.Softplus()),
        "opset+erf": (IMAGE, paddle.erf),
        "opset+sign": (IMAGE, paddle.sign),
        "opset+sinh": (IMAGE, paddle.sinh),
        "opset+cosh": (IMAGE, paddle.cosh),
        "opset+round": (IMAGE, paddle.round),
        "opset+gelu": (IMAGE, nn.GELU()),
        "opset+cumsum": (IMAGE, lambda x: paddle.cumsum(x, 1)),
        "opset+where": (IMAGE, lambda x: paddle.where(x > x.exp(), x, x.exp())),
        "opset+nonzero": (IMAGE, paddle.nonzero),
        "opset+tril": (IMAGE, paddle.tril),
        "opset+topk": (IMAGE, lambda x: paddle.topk(x, 2)[0]),
        "opset+einsum": (IMAGE, lambda x: paddle.einsum("abcd,abde->abce", x, x)),
        "opset+pixel_shuffle": (IMAGE, nn.PixelShuffle(2)),
        "opset+bilinear_interp": (IMAGE, nn.Upsample(scale_factor=2, mode="bilinear")),
        "opset+nearest_interp": (IMAGE, nn.Upsample(scale_factor=2)),
        "opset+grid_sample": ([None, 4, 4, 2], lambda x: functional.grid_sample(x, x)),
        "layer_norm": (IMAGE, nn.LayerNorm(8)),
        "group_norm": (IMAGE, nn.GroupNorm(2, 4)),
        "leaky_relu": (IMAGE, nn.LeakyReLU()),
        "swish": (IMAGE, nn.Swish()),
        "batch_norm": (IMAGE, nn.BatchNorm2D(4)),
        "instance_norm": (IMAGE, nn.InstanceNorm2D(4)),
        "padding": (IMAGE, nn.Pad2D(1)),
        "yolo_box": (
            [1, 6, 8, 8],
            lambda x: paddle.vision.ops.yolo_box(x, paddle.ones([1, 2], "int32"), [2, 2], 1, 0.1, 8)[0],
        ),
        "prelu": (IMAGE, nn.PReLU()),
        "transposed": (IMAGE, nn.Conv2DTranspose(4, 4, 3, 2)),
        "padded_transposed": (IMAGE, nn.Conv2DTranspose(4, 4, 3, 2, output_padding=1)),
        "sized_interp": (IMAGE, nn.Upsample(size=[16, 16], mode="bilinear")),
        "bicubic_interp": (IMAGE, nn.Upsample(scale_factor=2, mode="bicubic")),
        "trilinear_interp": (VOLUME, nn.Upsample(scale_factor=2, mode="trilinear", data_format="NCDHW")),
        "hardswish": (IMAGE, nn.Hardswish()),
        "linear": (IMAGE, nn.Linear(8, 3)),
        "split": (IMAGE, lambda x: paddle.concat(paddle.split(x, 2, 1), 2)),
        "reductions": (IMAGE, lambda x: x.sum(1) + x.mean(1) + x.max(1)),
        "argmax": (IMAGE, lambda x: x.argmax(1)),
        "bmm": ([None, 4, 4], lambda x: paddle.bmm(x, x)),
        "lgamma": (IMAGE, paddle.lgamma),
        "erfinv": (IMAGE, paddle.erfinv),
        "cumprod": (IMAGE, lambda x: paddle.cumprod(x, 1)),
        "kthvalue": (IMAGE, lambda x: paddle.kthvalue(x, 2)[0]),
        "inverse": (IMAGE, paddle.inverse),
        "cholesky": (IMAGE, paddle.linalg.cholesky),
        "celu": (IMAGE, nn.CELU()),
        "maxout": (IMAGE, nn.Maxout(2)),
        "channel_shuffle": (IMAGE, nn.ChannelShuffle(2)),
        "pixel_unshuffle": (IMAGE, nn.PixelUnshuffle(2)),
    }
    if paddle.__version__.startswith("2"):
        from paddle.nn.quant import quant_layers as quantized

        def convolution(weights, activations):
            return quantized.QuantizedConv2D(
                nn.Conv2D(4, 4, 3), weight_quantize_type=weights, activation_quantize_type=activations
            )

        models["quantized+abs_max"] = (IMAGE, convolution("abs_max", "abs_max"))
        models["quantized+moving_average"] = (IMAGE, convolution("abs_max", "moving_average_abs_max"))
        models["quantized+channel_wise"] = (IMAGE, convolution("channel_wise_abs_max", "moving_average_abs_max"))
        models["quantized+observer"] = (IMAGE, nn.Sequential(nn.Conv2D(4, 4, 3), quantized.MovingAverageAbsMaxScale()))
    return models


def write_stubs(folder, dialect):
    """A program of one op, for each op of the dialect that can stand alone. Gives their paths by op type."""
    from analyzer._model import catalog

    write = {"pir": _pir_stub, "program_desc": _program_desc_stub}[dialect]
    return {
        info.op_type: write(info, Path(folder, info.op_type))
        for info in catalog.load(dialect).values()
        if info.category not in ("input", "output", "parameter", "terminator", "branch", "loop", "call", "gradient")
    }


def _pir_stub(info, folder):
    from tests.fabricate import Pir

    program = Pir()
    x = program.data("x")
    dialect, name = info.op_type.split(".")
    prefix = {"builtin": 0, "pd_op": 1, "cf": 2}[dialect]
    program.op(f"{prefix}.{name}", *[x] * len(info.inputs), results=len(info.outputs))
    program.fetch(x)
    return program.save(folder / "model.json")


def _program_desc_stub(info, folder):
    from tests.fabricate import Desc

    program = Desc()
    x = program.feed("x")
    defaults = {slot.name: slot.default for slot in info.attributes if _fits(slot.default)}
    outputs = {slot.name: f"{slot.name}.out" for slot in info.outputs}
    program.op(info.op_type, {slot.name: x for slot in info.inputs if not slot.optional}, outputs, **defaults)
    program.fetch(next(iter(outputs.values()), x))
    return program.save(folder / "model.pdmodel")


def _fits(default):
    items = default if isinstance(default, list) else [default]
    return all(isinstance(item, float | str) or (isinstance(item, int) and abs(item) < 2**31) for item in items)
