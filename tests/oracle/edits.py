"""Models to edit, and opgraph's own --verify in a process that has Paddle."""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn, static

from tests.oracle._runtime import PIR, SUFFIX, load_program


class Literal(nn.Layer):
    """One head of attention, a class token, a mask, a query and a recurrent state, all written for one batch size."""

    def __init__(self, batch):
        super().__init__()
        self.batch, self.token = batch, self.create_parameter([1, 1, 8])
        self.mix, self.cells, self.head = nn.Linear(8, 8), nn.GRU(8, 4), nn.Linear(16, 2)

    def forward(self, x):
        x = paddle.concat([self.token.expand([self.batch, 1, 8]), x], 1)
        heads = self.mix(x).reshape([self.batch, 4, 1, 8]).transpose([0, 2, 1, 3]).reshape([self.batch, 4, 8])
        x = paddle.matmul(nn.functional.softmax(paddle.matmul(heads, heads, transpose_y=True)), x)
        x = paddle.where(x > 0, x, paddle.full([self.batch, 4, 8], -1.0))
        x = x + paddle.bmm(self.token.expand([self.batch, 1, 8]), x.transpose([0, 2, 1])).transpose([0, 2, 1])
        states, _ = self.cells(x, paddle.zeros([1, self.batch, 4]), paddle.full([self.batch], 3, "int32"))
        return self.head(states.reshape([self.batch, -1]))


def literal_models(folder):
    for batch in (1, 2):
        paddle.seed(0)
        (model := Literal(batch)).eval()
        spec = [static.InputSpec([batch, 3, 8], "float32", "x")]
        paddle.jit.save(paddle.jit.to_static(model, spec, full_graph=True), f"{folder}/literal_{batch}/model")


def last_token(prefix):
    """Picks a row of each sample by the sample's number, at a batch of 1."""

    def pick(x):
        return paddle.gather(x.reshape([-1, 8]), x.sum(2).argmax(1) + paddle.arange(1) * 3)

    spec = [static.InputSpec([1, 3, 8], "float32", "x")]
    paddle.jit.save(paddle.jit.to_static(pick, spec, full_graph=True), prefix)


def detector(prefix):
    """Its tail has an op that Paddle2ONNX lacks."""
    paddle.enable_static()
    with static.program_guard(main := static.Program(), start := static.Program()):
        x = static.data("x", [1, 3, 8, 8])
        features = nn.Conv2D(4, 6, 3, padding=1)(nn.functional.relu(nn.Conv2D(3, 4, 3, padding=1)(x))).reshape(
            [1, 6, 64]
        )
        boxes, scores = features[:, :4].transpose([0, 2, 1]), nn.functional.sigmoid(features[:, 4:])
        found, *_ = paddle.vision.ops.matrix_nms(boxes, scores, 0.1, 0.1, 10, 5, background_label=-1)
        (executor := static.Executor()).run(start)
        static.save_inference_model(prefix, [x], [found], executor, program=main)


def training_programs(folder):
    """With the numbers that each starts from, as {name: {path, parameters}}."""
    paddle.enable_static()
    decay = paddle.regularizer.L2Decay(0.1)
    optimizers = {
        "sgd": lambda: paddle.optimizer.SGD(0.1, weight_decay=decay, grad_clip=nn.ClipGradByNorm(0.1)),
        "momentum": lambda: paddle.optimizer.Momentum(0.1, weight_decay=decay, grad_clip=nn.ClipGradByNorm(0.1)),
        "adam": lambda: paddle.optimizer.Adam(0.1, weight_decay=decay, grad_clip=nn.ClipGradByGlobalNorm(0.1)),
    }
    made = {}
    for name, optimizer in optimizers.items():
        with (
            static.program_guard(main := static.Program(), start := static.Program()),
            paddle.utils.unique_name.guard(),
        ):
            net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
            optimizer().minimize(net(static.data("x", [2, 4])).mean())
        for program, path in ((main, f"{folder}/{name}{SUFFIX}"), (start, f"{folder}/{name}.start{SUFFIX}")):
            if PIR:
                paddle.base.core.serialize_pir_program(program, path, True, False, True)
            else:
                Path(path).write_bytes(program.desc.serialize_to_string())
        made[name] = {"path": f"{folder}/{name}{SUFFIX}", "parameters": [own.name for own in net.parameters()]}
    return made


def steps(jobs):
    """For each {start, path, parameters}, their numbers after one step from seeded ones."""
    paddle.enable_static()
    answers = []
    for job in jobs:
        random, executor = np.random.default_rng(0), static.Executor()
        with static.scope_guard(scope := static.Scope()):
            executor.run(load_program(job["start"]))
            tensors = {name: scope.find_var(name).get_tensor() for name in job["parameters"]}
            for tensor in tensors.values():
                tensor.set(random.standard_normal(tensor.shape(), "float32"), paddle.CPUPlace())
            executor.run(load_program(job["path"]), {"x": random.standard_normal([2, 4], "float32")})
            answers.append({name: np.array(scope.find_var(name).get_tensor()).tolist() for name in tensors})
    return answers
