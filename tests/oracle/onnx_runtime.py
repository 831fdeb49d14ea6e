"""What onnxruntime makes of files. A broken model can crash it, so it runs apart, in any interpreter that has it."""

import json
import subprocess
import sys


def refusals(paths, python=sys.executable):
    """By path, why it does not load; empty if it does."""
    found, waiting = {}, list(map(str, paths))
    while waiting:
        done = subprocess.run(
            [python, "-P", __file__], input=json.dumps(waiting), capture_output=True, text=True, check=False
        )
        assert done.stdout.startswith("ready"), done.stderr
        answers = [json.loads(line[1:]) for line in done.stdout.splitlines() if line.startswith(">")]
        found |= zip(waiting, [*answers, "it crashed"], strict=False)
        waiting = waiting[len(answers) + 1 :]
    return found


if __name__ == "__main__":
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    print("ready")
    for path in json.load(sys.stdin):
        try:
            onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            refusal = ""
        except Exception as error:
            refusal = str(error)
        print(">" + json.dumps(refusal), flush=True)
