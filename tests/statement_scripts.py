"""Random uses of named programs and the runtime cache, to replay on Paddle's and on ours."""

import copy
import random

_PARTS = ("origin_inputs", "origin_outputs", "free_vars")
_NAMES = ("a", "b", "SIR_0", "SIR_1", "SIR_2", "SIR_3", "SIR_5", "SIR_x")
_VALUES = (None, 0, "text", [1, [2.5, True]], {"x": [1, 2]}, [])


def random_script(length, seed=0):
    choose = random.Random(seed).choice
    steps = [
        lambda: ["create", choose([None, None, "", "a", "b", "SIR_x"])],
        lambda: [choose(["fetch", "append", "append", "change_copy", "update_with_copy"]), choose(_NAMES)],
        lambda: [choose(["fetch", "append", "update_with_copy", "fetch", "clear"]), choose(_NAMES)],
        lambda: ["set", choose(_NAMES), choose(_PARTS), choose(_VALUES)],
        lambda: [choose(["get", "has_key", "entry"]), choose(_NAMES), choose(_PARTS)],
    ]
    return [choose(steps)() for _ in range(length)]


def is_about_cache(step):
    return step[0] in ("set", "get", "has_key", "entry")


def replay(step, factory, cache, append):
    try:
        if is_about_cache(step):
            return None if cache is None else _on_cache(cache, *step)
        return _on_factory(factory, append, *step)
    except KeyError:
        return "KeyError"


def _on_factory(factory, append, action, name):
    if action == "clear":
        return factory.clear()
    program = factory.create(name) if action == "create" else factory[name]
    if action == "append":
        append(program)
    elif action in ("change_copy", "update_with_copy"):
        other = copy.deepcopy(program)
        append(other)
        if action == "update_with_copy":
            factory.update(other)
    return [program.name, len(program), len(factory[program.name]), factory[program.name] is program]


def _on_cache(cache, action, key, part, value=None):
    if action == "set":
        return getattr(cache, f"set_{part}")(key, value)
    if action == "get":
        return getattr(cache, f"get_{part}")(key)
    return cache.has_key(key) if action == "has_key" else list(cache[key])
