"""Traces every public tensor function that runs on one to three plain matrices."""

import paddle

from analyzer import Repository

# They take no tensors, or their backward pass crashes Paddle.
_SKIPPED = {"create_parameter", "create_tensor", "pca_lowrank", "svd_lowrank"}


def sweep(db):
    """One program, `api`, with a parameter NAME/k for operand k of each function. Gives who got a gradient."""
    functions = {name: getattr(paddle.Tensor, name, None) for name in paddle.tensor.tensor_method_func}
    functions |= {f"F_{name}": getattr(paddle.nn.functional, name) for name in paddle.nn.functional.__all__}
    model, calls, got = paddle.nn.Layer(), [], {}
    for name, function in sorted(functions.items()):
        for count in range(1, 4) if function and name not in _SKIPPED else ():
            weights = _weights(count)
            try:
                _loss(function, weights).backward()
            except Exception:
                continue
            got |= {f"{name}/{k}": weight.grad is not None for k, weight in enumerate(weights)}
            calls.append((function, weights))
            for k, weight in enumerate(weights):
                model.add_parameter(f"{name}/{k}", weight)
            break
    with Repository(db) as repo, repo.trace("api", model) as trace:
        losses = [_loss(function, weights) for function, weights in calls]
        trace.output(paddle.add_n(losses), "loss")
    return got


def _weights(count):
    start = paddle.nn.initializer.Assign([[0.8, 0.1, 0.2], [0.1, 0.7, 0.3], [0.2, 0.3, 0.9]])
    return [paddle.create_parameter([3, 3], "float32", default_initializer=start) for _ in range(count)]


def _loss(function, weights):
    result = function(*(weight * 1 for weight in weights))
    # Paddle crashes if only an op's indices, or one of two factors, get a gradient.
    results = [result[0], *(each for each in result[1:] if not each.is_integer())] if type(result) is tuple else result
    results = results if isinstance(results, list) else [results]
    return paddle.add_n([(each.real() if each.is_complex() else each).astype("float32").sum() for each in results])
