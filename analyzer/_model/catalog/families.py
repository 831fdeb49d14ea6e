"""Families of ops, and the names and forms that operands and arguments have in every format."""

import re
import tomllib
from functools import cache
from pathlib import Path

import msgspec

from analyzer._model.catalog import OpInfo, Traits

# The forms that `constant_arguments` brings a value into, by the argument's name.
_PER_AXIS = {"strides": "ones by axis", "dilations": "ones by axis", "paddings": "paddings"}
_SINGLE = {"k", "depth", "p", "min", "max"}


class Family(msgspec.Struct, frozen=True):
    """An entry of `families.toml`: a pattern for the kinds in a family, and its names for their slots."""

    kinds: str
    roles: dict[str, str] = {}
    roles_by_kind: dict[str, dict[str, str]] = {}
    arguments: dict[str, str] = {}
    former_slots: dict[str, list[str]] = {}  # by dialect


_PLAIN = Family("")


@cache
def _families() -> dict[str, Family]:
    return msgspec.convert(tomllib.loads(Path(__file__).with_suffix(".toml").read_text()), dict[str, Family])


@cache
def family_of(kind: str, category: str) -> str | None:
    """The family of a kind of op, such as `convolution`.

    An op that is no plain computation has its category for a family. One that the catalog lacks has a family only if
    its name tells.
    """
    if category not in ("compute", "unknown") or kind.endswith("_grad"):
        return None if category == "unknown" else category
    name = snake_case(kind.rpartition(".")[2])
    matches = (family for family, description in _families().items() if re.fullmatch(description.kinds, name))
    return next(matches, "other" if category == "compute" else None)


def described(family: str | None) -> Family:
    """The family's entry in `families.toml`, or an empty one."""
    return _families().get(family or "", _PLAIN)


def role(family: str | None, kind: str, slot: str) -> str:
    """The name that an operand slot has throughout its family, such as `filter` for a convolution's `W`."""
    description, name = described(family), snake_case(slot)
    return (description.roles | description.roles_by_kind.get(kind, {})).get(name, name)


def argument(family: str | None, slot: str) -> str:
    """The name that an attribute has throughout its family, such as `paddings` for a convolution's `pads`."""
    return described(family).arguments.get(snake_case(slot), slot)


def form(info: OpInfo, dialect: Traits, name: str, is_flag: bool) -> str | None:
    """The form that `constant_arguments` brings an argument's value into, if any."""
    if (info.kind, name) == ("unsqueeze", "axis") and dialect.inserts_axes_in_turn:
        return "axes in turn"
    if family_of(info.kind, info.category) in ("convolution", "pooling") and name in _PER_AXIS:
        return _PER_AXIS[name]
    return "flag" if is_flag else "single" if name in _SINGLE else None


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).replace("@", "_").lower()
