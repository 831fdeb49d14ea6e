"""A deployment target: one of analyzer/_audit/runtimes/, users' op lists, or both. It answers which ops it has."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from analyzer._audit import op_lists
from analyzer._formats.registry import FORMATS
from analyzer._model import catalog
from analyzer._model.errors import NotFound, close_matches
from analyzer._model.table import Row
from analyzer._store.database import Database
from analyzer._store.library import query

FOLDER = Path(__file__).with_name("runtimes")
OPSETS = range(7, 24)

# Every runtime has some way to do these, under whatever name.
_STRUCTURAL = {"input", "output", "parameter", "terminator", "pack", "unpack"}


class Runtime(msgspec.Struct, frozen=True):
    """What one version of a runtime or converter supports, as read from a file of analyzer/_audit/runtimes/."""

    name: str
    version: str
    origin: str  # how these facts were found out, in words
    formats: dict[str, list[tuple[int, int]]]  # those that it reads, each with the ranges of versions that it refuses
    has_float64: bool = True
    # Pairs of a form and the kind of op that is refused in that form, such as `channels-last` and `conv2d`.
    refused_forms: list[tuple[str, str]] = []
    min_opsets: dict[str, int] = {}  # by kind of op, the first ONNX opset to which a converter can convert it
    newest_opsets: dict[str, int] = {}  # by ONNX domain, the newest opset that it takes
    # By op type, the attributes that it reads with one stored type only, each with that type.
    attribute_types: dict[str, dict[str, str]] = {}
    # By op type, the attributes that must be `stated`, and the lists and flags that must be `empty` or false.
    attribute_needs: dict[str, dict[str, Literal["stated", "empty"]]] = {}
    ops: dict[str, dict[str, list[str]]] = {}  # by dialect, each with its back ends; none means all
    # ONNX ops, each kernel with its first and last opset, and the types that it takes at `input 0` and the like.
    kernels: dict[str, list[tuple[int, int, dict[str, str]]]] = {}


@dataclass
class Target:
    """What a model is to be deployed to: a built-in runtime, the ops `listed` in users' files, or both."""

    labels: list[str] = field(default_factory=list)
    runtime: Runtime | None = None
    backend: str | None = None
    opset: int | None = None
    listed: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # that those were read from

    @property
    def arguments(self) -> list[str]:
        """What to give `--target` to get it again."""
        return self.labels[: bool(self.runtime)] + self.files

    @property
    def name(self) -> str:
        return " with ".join(self.labels)

    def is_for(self, format: str) -> bool:
        """Whether the target reads some format of the same framework as `format`."""
        if not self.runtime or format not in FORMATS:
            return True
        return catalog.traits(format).framework in _frameworks(self.runtime.formats)

    def supports(self, dialect: str, info: catalog.OpInfo) -> bool | None:
        """Whether the target has an op.

        None if its lists are of another framework, or have no name for the op.
        """
        if self._lists(dialect, info):
            return True
        traits = catalog.traits(dialect)
        is_plumbing = info.category in _STRUCTURAL or info.op_type in traits.argument_makers
        if not self.runtime:
            return is_plumbing
        if self.runtime.kernels:
            is_own_function = info.category == "call" and info.op_type not in catalog.load(dialect)
            return (
                (is_own_function or info.op_type in self.runtime.kernels) if dialect in self.runtime.formats else None
            )
        if dialect in self._own_ops:
            return info.op_type in self._own_ops[dialect] or info.category in ("input", "output")
        if traits.framework and traits.framework not in _frameworks(self._own_ops):
            return None
        return is_plumbing or self._support_by_kind.get(info.kind)

    def _lists(self, dialect: str, info: catalog.OpInfo) -> bool:
        """Whether the users' op lists cover an op, by name, pattern or kind."""
        if not self.listed:
            return False
        if info.category == "call" and info.op_type not in catalog.load(dialect):  # the model's own function
            return True
        names = op_lists.spellings(info)
        return info.kind in self._listed_kinds or any(fnmatchcase(n, p) for p in self.listed for n in names)

    @cached_property
    def _listed_kinds(self) -> set[str]:
        """The kinds of the listed ops, by which a list written for one format serves the others of its framework."""
        listed = set(self.listed)
        formats = [name for name in FORMATS if not catalog.traits(name).is_compared_by_layers]
        return {
            info.kind for name in formats for info in catalog.load(name).values() if op_lists.spellings(info) & listed
        }

    @cached_property
    def _own_ops(self) -> dict[str, set[str]]:
        """The op types that the runtime has on the chosen back end, by dialect."""
        assert self.runtime
        return {
            dialect: {op for op, backends in ops.items() if not backends or self.backend in (None, *backends)}
            for dialect, ops in self.runtime.ops.items()
        }

    @cached_property
    def _support_by_kind(self) -> dict[str, bool]:
        """Whether the runtime has each kind of op, as a new export in a format that it reads would write it."""
        support: dict[str, bool] = {}
        for dialect, op_types in self._own_ops.items():
            exporter = catalog.traits(dialect).exporter_version
            for info in catalog.load(dialect).values():
                # An op such as shape64 is registered for ProgramDesc, but its exporter writes another in its place.
                if info.op_type in op_types or not exporter or exporter in info.versions:
                    support[info.kind] = support.get(info.kind, False) or info.op_type in op_types
        return support


def _frameworks(dialects: Iterable[str]) -> set[str | None]:
    return {catalog.traits(dialect).framework for dialect in dialects}


def load(names: Sequence[str | os.PathLike[str]]) -> list[Target]:
    """The targets for some built-in names and files of op names.

    Each built-in name gives one target, to which the files add their ops as plugins. Without a built-in name, the files
    together are the one target.
    """
    targets, lists = [], Target()
    for given in names:
        path = Path(given).expanduser()
        is_joined = isinstance(given, str) and "," in given and not path.exists()
        for name in map(str.strip, str(given).split(",")) if is_joined else [given]:
            wanted, _, variant = os.fspath(name).strip().lower().partition(":")
            if file := built_in().get(wanted) if isinstance(name, str) else None:
                runtime = msgspec.json.decode(file.read_bytes(), type=Runtime)
                targets.append(Target([file.stem + (variant and f":{variant}")], runtime))
                if variant:
                    _choose_variant(targets[-1], runtime, variant)
            elif (path := Path(name).expanduser()).exists():
                lists.listed += op_lists.read(path)
                lists.labels.append(path.name)
                lists.files.append(str(path.absolute()))
            else:
                hint = close_matches(wanted, built_in()) or f" Built in: {', '.join(sorted(built_in()))}."
                raise NotFound(f"the target {os.fspath(name)!r} is neither built in nor a file of op names.{hint}")
    distinct = {
        t.name: replace(t, labels=t.labels + lists.labels, listed=lists.listed, files=lists.files) for t in targets
    }
    return list(distinct.values()) or [lists] * bool(lists.labels)


def built_in() -> dict[str, Path]:
    """The file of each built-in target, by name with version, and by name alone for the newest."""
    files = sorted(FOLDER.glob("*.json"), key=lambda path: [*map(int, re.findall(r"\d+", path.stem))])
    return {name: path for path in files for name in (path.stem, path.stem.rpartition("-")[0])}


def converters_of(format: str) -> list[str]:
    """The built-in targets that read this format, and insist on attributes which a file may leave out."""
    runtimes = (target.runtime for target in load([path.stem for path in FOLDER.glob("*.json")]))
    return sorted(
        {runtime.name for runtime in runtimes if runtime and runtime.attribute_needs and format in runtime.formats}
    )


def _choose_variant(target: Target, runtime: Runtime, variant: str) -> None:
    """Sets the target's back end or opset from what follows the colon in its name."""
    backends = sorted({backend for ops in runtime.ops.values() for names in ops.values() for backend in names})
    if variant in backends:
        target.backend = variant
    elif runtime.min_opsets and variant in map(str, OPSETS):
        target.opset = int(variant)
    else:
        choices = f"an opset from {OPSETS[0]} to {OPSETS[-1]}" if runtime.min_opsets else ", ".join(backends)
        raise NotFound(f"{runtime.name} has no variant {variant!r}. After the colon it takes {choices or 'nothing'}.")


def rows_of(database: Database, target: Target) -> dict[str, list[Row]]:
    """Describes a target to the rules, as rows for the views of queries/audits/engine/settings.sql."""
    runtime = target.runtime
    op_types = database.all(query("audits.op_types_in_use"))
    support = {(dialect, op[0]): target.supports(dialect, catalog.OpInfo(*op)) for dialect, *op in op_types}
    rows: dict[str, list[Row]] = {
        "_target": [{"name": target.name, "has_float64": runtime and runtime.has_float64, "opset": target.opset}],
        "_target_ops": [{"dialect": d, "op_type": op, "is_supported": verdict} for (d, op), verdict in support.items()],
    }
    if runtime:
        rows["_target_formats"] = [
            {"format": format, "refused_versions": list(map(list, spans))} for format, spans in runtime.formats.items()
        ]
        rows["_target_domains"] = [{"domain": d, "newest_opset": opset} for d, opset in runtime.newest_opsets.items()]
        rows["_target_kernels"] = [
            {"op_type": op_type, "kernel": kernel, "opsets": [first, last], "place": place, "dtypes": dtypes.split()}
            for op_type in {op_type for _, op_type in support} & runtime.kernels.keys()
            for kernel, (first, last, types) in enumerate(runtime.kernels[op_type])
            for place, dtypes in (types or {"": ""}).items()
        ]
        rows["_target_attribute_needs"] = [
            {"op_type": op_type, "name": name, "need": need}
            for op_type, needs in runtime.attribute_needs.items()
            for name, need in needs.items()
        ]
        rows["_target_forms"] = [{"form": form, "kind": kind} for form, kind in runtime.refused_forms]
        rows["_target_opsets"] = [{"kind": kind, "min_opset": opset} for kind, opset in runtime.min_opsets.items()]
        rows["_target_attribute_types"] = [
            {"op_type": op_type, "name": name, "type": type_}
            for op_type, types in runtime.attribute_types.items()
            for name, type_ in types.items()
        ]
    return rows
