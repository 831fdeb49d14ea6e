"""The op catalog: what differs between frameworks and ops, as data.

A dialect is one framework's set of op types in one format, or when run live. `dialects.json` says how each behaves as a
whole, and a JSON Lines file of its name lists its ops. A framework from outside the package has a folder like this one.
"""

import hashlib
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
    required: bool = False  # whether the runtime refuses the op without it, where the format's own checks cannot tell
    # For an output, its one possible element type, or the inputs that have the same type.
    dtype: str | None = None
    typed_as: tuple[str, ...] = ()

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
    """How a dialect behaves as a whole. The table `dialects` has the traits that SQL needs."""

    has_named_slots: bool = False
    has_gradient_rules: bool = True
    zero_filling: tuple[str, ...] = ()
    sums_gradients_by_name: bool = False
    sends_gradients_by_id: bool = False
    newest_version: str | None = None
    framework: str | None = None  # for people. The dialects of one framework share their kinds of op
    is_compared_by_layers: bool = False
    argument_makers: tuple[str, ...] = ()  # op types that make operands where other dialects have attributes
    exporter_version: str | None = None  # the framework version that new exports come from, if not the newest
    has_typed_defaults: bool = False  # whether the type of a default tells a flag from a number
    inserts_axes_in_turn: bool = False  # whether each axis of an unsqueeze counts in the tensor as it is by then
    is_live: bool = False  # whether it is recorded from a running model, and so has the recorder's own ops
    derived_from: str | None = None  # the dialect whose ops with `dropped_prefix` it has too, without that prefix
    dropped_prefix: str = ""


_folders: dict[str, Path] = {}  # by dialect
_traits: dict[str, Traits] = {}


def add_folder(folder: Path) -> None:
    """Adds the dialects of a folder that has a `dialects.json`."""
    stated = msgspec.json.decode((folder / "dialects.json").read_bytes(), type=dict[str, Traits])
    _traits.update(stated)
    _folders.update(dict.fromkeys(stated, folder))
    load.cache_clear()


def stated_traits() -> dict[str, Traits]:
    return _traits


def traits(dialect: str) -> Traits:
    return _traits.get(dialect, Traits())


def dialects() -> list[str]:
    """The dialects that have a file of ops."""
    return sorted(dialect for dialect, folder in _folders.items() if (folder / f"{dialect}.jsonl").exists())


def outside_dialects() -> dict[str, str]:
    """The dialects from outside the package, each with a hash that changes when its traits or ops do."""
    return {
        dialect: hashlib.sha256(msgspec.json.encode([_traits[dialect], load(dialect)])).hexdigest()
        for dialect, folder in _folders.items()
        if folder != FOLDER
    }


@cache
def load(dialect: str) -> dict[str, OpInfo]:
    """The known ops of a dialect, by op type."""
    if dialect not in dialects():
        return {}
    own, infos = traits(dialect), []
    if own.derived_from:
        inherited = (info for info in load(own.derived_from).values() if info.op_type.startswith(own.dropped_prefix))
        infos += [_as_live(info, own.dropped_prefix) for info in inherited]
    if own.is_live:
        infos += _read_ops(FOLDER / "recorded.jsonl")
    return {info.op_type: info for info in infos + _read_ops(_folders[dialect] / f"{dialect}.jsonl")}


def _read_ops(path: Path) -> list[OpInfo]:
    return msgspec.json.Decoder(OpInfo).decode_lines(path.read_bytes())


def lookup(dialect: str, op_type: str) -> OpInfo:
    """The catalog's entry for an op type, or a stand-in of the category `unknown`.

    An op that the catalog lacks may do anything, so it gets an effect that keeps it live.
    """
    known = load(dialect).get(op_type)
    return known or OpInfo(op_type, op_type.removeprefix("pd_op."), category="unknown", effect="unknown")


def _as_live(info: OpInfo, prefix: str) -> OpInfo:
    """Derives a live dialect's entry for an op from that of a file format.

    Run live, an op has its bare name, and one without a gradient rule is passed silently.
    """
    names = {"op_type": info.op_type, "gradient_op": info.gradient_op, "forward_op": info.forward_op}
    bare = {field: name and name.removeprefix(prefix) for field, name in names.items()}
    return msgspec.structs.replace(info, forward_only=info.has_gradient is False, **bare)


add_folder(FOLDER)
