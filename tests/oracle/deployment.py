"""What real converters and runtimes make of a program. `scripts/targets.py` builds the shipped targets from it.

Paddle-Lite's wheel needs Python 3.7, so this file also runs alone there: python deployment.py FUNCTION REQUEST REPLY.
"""

import json
import os
import re
import resource
import sys
import tempfile
from pathlib import Path


def verdicts(tool, paths, opset=None):
    """For each path, whether the tool takes it, whether it blames an op that it lacks, and the end of its output."""
    attempt, lacks_op = _TOOLS[tool](opset)
    results = {}
    for path in paths:
        weights = Path(path).with_suffix(".pdiparams")
        accepted, output = _in_child(attempt, str(path), str(weights))
        results[str(path)] = {"accepted": accepted, "lacks_op": bool(re.search(lacks_op, output)), "log": output[-900:]}
    return results


def convert(path, out):
    import paddle2onnx

    Path(out).write_bytes(paddle2onnx.export(path, str(Path(path).with_suffix(".pdiparams")), opset_version=17))


def lite_ops():
    from paddlelite.lite import Opt

    return _in_child(Opt().print_all_ops)[1]


def lite_runs(path):
    """Its optimizer takes models that its kernels then abort on, so this runs one on an image of ones."""
    import numpy as np
    from paddlelite.lite import MobileConfig, create_paddle_predictor

    def run():
        with tempfile.TemporaryDirectory() as scratch:
            config = MobileConfig()
            config.set_model_from_file(_lite_model(path, str(Path(path).with_suffix(".pdiparams")), "x86", scratch))
            predictor = create_paddle_predictor(config)
            predictor.get_input(0).from_numpy(np.ones((1, 4, 8, 8), "float32"))
            predictor.run()

    return _in_child(run)[0]


def openvino_front_ends():
    from openvino.frontend import FrontEndManager

    return FrontEndManager().get_available_front_ends()


def paddle_facts():
    import paddle

    return {"ops": paddle.base.core.get_all_op_names(), "include": paddle.sysconfig.get_include()}


def version(tool):
    module = {"paddle-inference": "paddle", "paddle-lite": "paddlelite"}.get(tool, tool)
    if module == "paddlelite":
        import pkg_resources

        return pkg_resources.get_distribution(module).version
    return re.match(r"[\d.]+", __import__(module).__version__).group()


def _in_child(function, *arguments):
    """These tools abort the process when they refuse a model."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    child = os.fork()
    if not child:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(writing, 1)
        os.dup2(writing, 2)
        status = 0
        try:
            function(*arguments)
        except BaseException as error:
            print(error)
            status = 1
        sys.stdout.flush()
        os._exit(status)
    os.close(writing)
    with os.fdopen(reading, errors="replace") as pipe:
        output = pipe.read()
    return os.waitpid(child, 0)[1] == 0, output


def _paddle2onnx(opset):
    import paddle
    import paddle2onnx

    paddle.disable_signal_handler()

    def attempt(path, weights):
        with tempfile.TemporaryDirectory() as scratch:
            tempfile.tempdir = scratch
            # With no file to save, it does not try to install an optimizer.
            weights = weights if Path(weights).exists() and Path(weights).stat().st_size else ""
            converted = paddle2onnx.export(path, weights, opset_version=opset or 7, auto_upgrade_opset=not opset)
        assert converted, "no model came out"

    return attempt, "Due to the unsupported operators|should have corresponding OpInfo"


def _paddle_inference(_):
    import paddle
    from paddle import inference

    paddle.disable_signal_handler()

    def attempt(path, weights):
        config = inference.Config(path, weights if Path(weights).exists() else "")
        config.disable_glog_info()
        inference.create_predictor(config)

    return attempt, "not registered|has not been registered"


def _paddle_lite(_):
    def attempt(path, weights):
        with tempfile.TemporaryDirectory() as scratch:
            _lite_model(path, weights, "arm", scratch)

    return attempt, "ops are not supported|no Op found|No kernels found"


def _lite_model(path, weights, backend, folder):
    from paddlelite.lite import Opt

    opt = Opt()
    opt.set_model_file(path)
    opt.set_param_file(weights)
    opt.set_valid_places(backend)
    opt.set_optimize_out(str(Path(folder, "model")))
    opt.run()
    return str(Path(folder, "model.nb"))


def _openvino(_):
    from openvino.frontend import FrontEndManager

    def attempt(path, weights):
        frontend = FrontEndManager().load_by_framework("paddle")
        frontend.convert(frontend.load(path))

    return attempt, "No creator found"


_TOOLS = {
    "paddle2onnx": _paddle2onnx,
    "paddle-inference": _paddle_inference,
    "paddle-lite": _paddle_lite,
    "openvino": _openvino,
}

if __name__ == "__main__":
    _function, _request, _reply = sys.argv[1:]
    Path(_reply).write_text(json.dumps(globals()[_function](**json.loads(Path(_request).read_text()))))
