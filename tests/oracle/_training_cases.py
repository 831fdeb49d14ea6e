"""Training programs, each built into the current default program by the function of its name."""

import paddle
from paddle import nn, static

from tests.oracle._runtime import PIR


def append_backward(loss):
    return (paddle.autograd.ir_backward if PIR else static).append_backward(loss)


def _weight(name, shape=(4, 4)):
    return paddle.create_parameter(list(shape), "float32", attr=paddle.ParamAttr(name))


def _input():
    x = static.data("x", [4, 4])
    x.stop_gradient = False
    return x


def _classify(logits):
    loss = nn.functional.cross_entropy(logits, static.data("label", [-1, 1], "int64"))
    paddle.optimizer.Adam().minimize(loss)


def resnet18():
    _classify(paddle.vision.models.resnet18(num_classes=10)(static.data("x", [-1, 3, 32, 32])))


def transformer():
    model = nn.Transformer(d_model=32, nhead=4, num_encoder_layers=2, num_decoder_layers=2, dim_feedforward=64)
    embed = nn.Embedding(50, 32)
    source, target = (embed(static.data(name, [-1, 6], "int64")) for name in ("source", "target"))
    _classify(nn.Linear(32, 10)(model(source, target).mean(axis=1)))


def lstm():
    states, _ = nn.LSTM(24, 32, num_layers=2)(nn.Linear(16, 24)(static.data("x", [-1, 7, 16])))
    _classify(nn.Linear(32, 10)(states.mean(axis=1)))


def lstm_cell_loop():
    """A cell in a `while` loop, which collects its outputs in a tensor array."""
    states, _ = nn.RNN(nn.LSTMCell(16, 8))(nn.Linear(16, 16)(static.data("x", [2, 7, 16])))
    _classify(nn.Linear(8, 10)(states.mean(axis=1)))


def clipped_and_decayed():
    w = _weight("w")
    loss = (paddle.matmul(paddle.matmul(_input(), w), w) + _weight("b", [4])).mean()
    clip = nn.ClipGradByGlobalNorm(1.0)
    paddle.optimizer.SGD(0.1, weight_decay=paddle.regularizer.L2Decay(0.1), grad_clip=clip).minimize(loss)


def merged_optimizer():
    loss = (paddle.matmul(_input(), _weight("w")) + _weight("b", [4])).mean()
    paddle.optimizer.Adam(use_multi_tensor=True).minimize(loss)


def second_order():
    x, w = _input(), _weight("w")
    y = paddle.tanh(paddle.matmul(paddle.scale(x, 3.0), w)) * paddle.sin(x).transpose([1, 0])
    (slope,) = static.gradients(y, x)
    append_backward((slope * slope).mean() + y.sum())


def two_losses():
    hidden = paddle.tanh(paddle.matmul(_input(), w := _weight("w")))
    static.gradients(hidden.mean(), w)
    static.gradients((hidden * hidden).sum(), w)


def given_seed():
    y = paddle.tanh(paddle.matmul(_input().transpose([1, 0]), w := _weight("w")))
    static.gradients([y.transpose([1, 0])], [w], [static.data("seed", [4, 4])])


def only_ordinary_ops():
    paddle.optimizer.SGD().minimize(paddle.scale(_weight("w", [1]), 2.0).astype("float64"))


def gradient_is_used():
    """The user's own ops on gradients look like gradient rules and sums."""
    hidden = paddle.scale(w := _weight("w"), 2.0)
    first, second = static.gradients(paddle.tanh(hidden).sum(), [hidden, w])
    paddle.scale(first, 5.0)
    paddle.add_n([first, second])


def sums_in_place():
    paddle.set_flags({"FLAGS_max_inplace_grad_add": 8})
    w = _weight("w")
    append_backward((paddle.sin(w) + paddle.cos(w) + paddle.tanh(w)).mean())


def reassigned():
    x, w = _input(), _weight("w")
    state = paddle.matmul(x, w)
    for _ in range(3):
        paddle.assign(paddle.tanh(paddle.matmul(state, w)), state)
    append_backward(state.mean())


def overwritten_once():
    """Both writes of the variable come from a kind of op whose gradient op reads no forward value."""
    state = paddle.sin(_weight("w")).transpose([1, 0])
    early = paddle.cos(state)
    paddle.assign(paddle.sin(_weight("v")).transpose([1, 0]), state)
    append_backward((early * state).mean())


def written_in_place():
    hidden = paddle.matmul(_input(), _weight("w"))
    if PIR:
        hidden = paddle._C_ops.relu_(paddle._C_ops.scale_(hidden, 2.0, 0.0, True))
    else:
        for factor in (2.0, 3.0, 4.0):
            hidden.block.append_op(type="scale", inputs={"X": hidden}, outputs={"Out": hidden}, attrs={"scale": factor})
    append_backward(hidden.mean())


def decomposed():
    loss = paddle.matmul(paddle.tanh(paddle.matmul(_input(), _weight("w"))), _weight("v")).cumprod(0).mean()
    paddle.base.core._set_prim_backward_enabled(True)
    paddle.optimizer.SGD().minimize(loss)


def shared_condition():
    x, w = _input(), _weight("w")
    condition = x.sum() > 0
    for _ in range(3):
        x = static.nn.cond(condition, lambda x=x: (x * w).transpose([1, 0]), lambda x=x: x.transpose([1, 0]))
    append_backward(x.mean())


def passed_through():
    """Bodies that yield what they were given."""
    a, b = paddle.sin(_weight("w")), paddle.sin(_weight("v"))
    chosen = static.nn.cond(_input().sum() > 0, lambda: (a, paddle.cos(b)), lambda: (b, paddle.cos(a)))
    start = [paddle.full([1], 0, "int64"), *chosen]
    _, first, second = static.nn.while_loop(lambda i, *_: i < 3, lambda i, p, q: [i + 1, q, paddle.sin(p)], start)
    append_backward((first * second).mean())


def python_layer():
    hidden = paddle.matmul(_input(), _weight("w"))
    append_backward(static.nn.static_pylayer(paddle.exp, [hidden], lambda slope: 2 * paddle.sin(slope)).mean())


def tensor_array():
    w, index = _weight("w"), paddle.full([1], 0, "int64")
    array = paddle.tensor.array_write(paddle.sin(w), index)
    paddle.tensor.array_write(paddle.cos(w), index + 1, array)
    append_backward((paddle.tensor.array_read(array, index) * paddle.tensor.array_read(array, index + 1)).mean())


def many_results():
    a, b, _ = paddle.unbind(_weight("w", [3, 4]))
    rows, _ = paddle.meshgrid(a, b)
    first, _ = paddle.split(paddle.flip(rows, [0]), [1, 3])
    append_backward(paddle.einsum("ij,jk->ik", first, paddle.sign(rows) + rows).mean())


def loop_that_keeps_nothing():
    """The gradient of a transposition needs no forward value."""
    start = [paddle.full([1], 0, "int64"), paddle.sin(_weight("w"))]
    _, state = static.nn.while_loop(lambda i, _: i < 3, lambda i, x: [i + 1, x.transpose([1, 0])], start)
    append_backward(state.mean())


def mixed_precision():
    with paddle.amp.auto_cast(dtype="bfloat16") if PIR else static.amp.bf16.bf16_guard():
        loss = nn.Linear(4, 4)(paddle.tanh(nn.Linear(4, 4)(_input()))).mean()
    optimizer = paddle.optimizer.Momentum(0.1)
    (optimizer if PIR else static.amp.bf16.decorate_bf16(optimizer)).minimize(loss)


def seed_like_another_value():
    first, second = paddle.tanh(_weight("w")), paddle.tanh(v := _weight("v"))
    static.gradients([second], [v], [paddle.ones_like(first)])


def many_kinds():
    """Breadth over the catalog's slot names."""
    functional = nn.functional
    a, b, row = paddle.sin(_weight("a")), paddle.cos(_weight("b")), _weight("row", [4])
    image, index = _weight("image", [2, 4, 4, 4]) * 2, static.data("index", [4], "int64")
    unary = (
        "abs acos asinh ceil cumsum digamma erf exp expm1 lgamma log log1p logit logsumexp max min neg prod reciprocal "
        "rsqrt sqrt square std sum trace tril triu var inverse diag diagonal flatten squeeze sort amax nansum t"
    )
    binary = "atan2 divide fmax maximum minimum kron pow dist dot outer inner heaviside hypot multiply"
    activations = "celu elu gelu hardswish hardtanh leaky_relu log_softmax mish relu6 selu silu softmax softplus glu"
    losses = "mse_loss l1_loss smooth_l1_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits"
    layers = [
        nn.Conv2D(4, 4, 3, groups=4), nn.Conv2DTranspose(4, 2, 3), nn.GroupNorm(2, 4), nn.InstanceNorm2D(4),
        nn.LayerNorm(4), nn.BatchNorm2D(4), nn.PReLU(4), nn.AvgPool2D(2), nn.AdaptiveMaxPool2D(2), nn.Dropout(),
        nn.Upsample(scale_factor=2, mode="bilinear"), nn.PixelShuffle(2), nn.Pad2D(1), nn.Unfold(2),
    ]  # fmt: skip
    results = [
        *(getattr(paddle, name)(a) for name in unary.split()),
        *(getattr(paddle, name)(a, b) for name in binary.split()),
        *(getattr(functional, name)(a) for name in activations.split()),
        *(getattr(functional, name)(a, b) for name in losses.split()),
        *(layer(image) for layer in layers),
        *nn.GRU(4, 4, direction="bidirect")(image[0]),
        *paddle.broadcast_tensors([a, b[:1]]),
        *paddle.linalg.svd(a),
        *paddle.chunk(a, 2),
        paddle.addmm(a, a, b), paddle.lerp(a, b, a), paddle.clip(a, 0, 1), paddle.gather(a, index),
        paddle.index_select(a, index), paddle.scatter(a, index, b), paddle.tile(a, [2, 1]), paddle.expand(row, [3, 4]),
        paddle.roll(a, 1), paddle.flip(a, 0), paddle.unsqueeze(a, 0), paddle.mv(a, row), paddle.add_n([a, b, a]),
        paddle.linalg.multi_dot([a, b, a]), paddle.take_along_axis(a, index[None], 0), a[1:, ::2], a[index],
        static.setitem(a * 1, 0, row), paddle.as_real(paddle.as_complex(a[:, :2])), functional.embedding(index, a),
    ]  # fmt: skip
    append_backward(paddle.add_n([result.sum() for result in results]))
