"""The op catalog: what differs between frameworks and ops, as data. One JSON Lines file for each dialect."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

FOLDER = Path(__file__).parent
EFFECTS = (None, "random", "state", "io", "unknown")  # weakest first, as in queries/calls/store.sql


class Slot(Struct, frozen=True):
    """An input, an output or an attribute of an op type."""

    name: str
    renamed: str | UnsetType | None = msgspec.field(name="canonical", default=UNSET)
    takes_gradient: bool | None = None
    is_list: bool = False
    variadic: bool = False  # the last slot of a structural op, which repeats
    optional: bool = False
    auxiliary: bool = False
    saved: bool = False
    # For an output, the input that it overwrites, shares memory with, or is a view of when run eagerly.
    writes: int | None = None
    shares: int | None = None
    views: int | None = None
    default: Any = None

    @property
    def canonical(self) -> str | None:
        """The slot's name across formats: its own, unless the catalog states another or none."""
        return self.name if self.renamed is UNSET else self.renamed


class OpInfo(Struct, frozen=True):
    """What the catalog says of one op type: a row of `op_catalog`, with its slots."""

    op_type: str
    kind: str
    category: str = "compute"
    effect: str | None = None
    has_gradient: bool | None = None
    forward_only: bool = False
    decomposes: bool = False
    has_decomposed_gradient: bool = False
    dynamic_shape_vjp: bool = False
    gradient_op: str | None = None
    forward_op: str | None = None
    versions: tuple[str, ...] = ()
    inputs: tuple[Slot, ...] = ()
    outputs: tuple[Slot, ...] = ()
    attributes: tuple[Slot, ...] = ()
    arguments: tuple[str, ...] = ()


class Traits(Struct, frozen=True):
    """How a dialect behaves as a whole: a row of `dialects`."""

    has_named_slots: bool = False
    has_gradient_rules: bool = True
    zero_filling: tuple[str, ...] = ()
    sums_gradients_by_name: bool = False
    sends_gradients_by_id: bool = False
    newest_version: str | None = None


@cache
def stated_traits() -> dict[str, Traits]:
    """The traits of the dialects that `dialects.json` lists."""
    return msgspec.json.decode((FOLDER / "dialects.json").read_bytes(), type=dict[str, Traits])


def traits(dialect: str) -> Traits:
    return stated_traits().get(dialect, Traits())


def dialects() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.jsonl"))


@cache
def load(dialect: str) -> dict[str, OpInfo]:
    """The known ops of a dialect, by op type. A format from outside the package has none."""
    if dialect not in dialects():
        return {}
    infos = msgspec.json.Decoder(OpInfo).decode_lines((FOLDER / f"{dialect}.jsonl").read_bytes())
    if dialect == "eager":  # its file holds only what differs from PIR
        infos = [_as_eager(info) for info in load("pir").values() if info.op_type.startswith("pd_op.")] + infos
    return {info.op_type: info for info in infos}


def lookup(dialect: str, op_type: str) -> OpInfo:
    """The catalog's entry for an op type, or a stand-in of the category `unknown`.

    An op that the catalog lacks may do anything, so it gets an effect that keeps it live.
    """
    known = load(dialect).get(op_type)
    return known or OpInfo(op_type, op_type.removeprefix("pd_op."), category="unknown", effect="unknown")


def _as_eager(info: OpInfo) -> OpInfo:
    """Derives the eager dialect's entry for an op from PIR's.

    Eager mode runs PIR's ops under their bare names, and passes one without a gradient rule silently.
    """
    names = {"op_type": info.op_type, "gradient_op": info.gradient_op, "forward_op": info.forward_op}
    bare = {field: name and name.removeprefix("pd_op.") for field, name in names.items()}
    return msgspec.structs.replace(info, forward_only=info.has_gradient is False, **bare)
