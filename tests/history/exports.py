"""Writes the small models of a registry."""

from tests.fabricate import Desc, weight_record


def export(path, width=2, number=1, dead=False, lost=False):
    """A ProgramDesc with a weight of `width` columns that is `number` throughout. `lost` makes an error."""
    d = Desc()
    d.op(
        "matmul_v2", {"X": d.feed("x"), "Y": d.parameter("w", shape=(2, width))}, {"Out": d.var("h", shape=(2, width))}
    )
    d.op("relu", {"X": d.var("lost", shape=(2, width)) if lost else "h"}, {"Out": d.var("y", shape=(2, width))})
    if dead:
        d.op("tanh", {"X": "h"}, {"Out": d.var("unread", shape=(2, width))})
    d.fetch("y")
    d.save(path).with_suffix(".pdiparams").write_bytes(weight_record(number, (2, width)))
    return path
