"""The pickles that Paddle saves beside a program. `.pdiparams.info` keeps the flags that exporting clears."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from analyzer._formats import sniff
from analyzer._formats.format import head_of
from analyzer._formats.paddle import pickles
from analyzer._model.files import File
from analyzer._model.rows import Graph
from analyzer._model.text import storable

INFO_SUFFIX = ".pdiparams.info"
SUFFIXES = (INFO_SUFFIX, ".pdparams", ".pdopt")


class Flags(NamedTuple):
    """What `.pdiparams.info` says of one weight."""

    stop_gradient: bool | None
    trainable: bool | None  # only parameters have it, not buffers
    structured_name: str | None


@dataclass
class Sidecars:
    """What a program's sidecars hold: flags by weight, and what loading each sidecar would import."""

    flags: dict[str, Flags] = field(default_factory=dict)
    globals: list[tuple[str, str | None, str | None]] = field(default_factory=list)  # sidecar, name, error


def read(paths: Iterable[File]) -> Sidecars:
    """Scans a program's sidecars. One that cannot be read gets a row with its error in `globals`."""
    found = Sidecars()
    for path in paths:
        try:
            with path.open("rb") as file:
                scan = pickles.scan(file)
            # A safetensors file is scanned too, as one file can be both safetensors and a pickle.
            if not scan.globals and sniff.is_safetensors(head_of(path)):
                continue
        except OSError as error:
            scan = pickles.Scan(error=error.strerror)
        found.globals += [(str(path), name, None) for name in scan.globals]
        if scan.error:
            found.globals.append((str(path), None, scan.error))
        elif path.name.lower().endswith(INFO_SUFFIX) and isinstance(scan.data, dict):
            found.flags = {name: _flags(entry) for name, entry in scan.data.items() if isinstance(entry, dict)}
    return found


def _flags(entry: dict[str, object]) -> Flags:
    stop_gradient, trainable, name = map(entry.get, Flags._fields)
    return Flags(
        stop_gradient if isinstance(stop_gradient, bool) else None,
        trainable if isinstance(trainable, bool) else None,
        storable(name) if isinstance(name, str) else None,
    )


def apply_flags(graph: Graph, flags: dict[str, Flags]) -> None:
    """Sets the sidecar's flags on the graph's parameters and on their values."""
    for index, parameter in enumerate(graph.parameters):
        if known := flags.get(parameter.name):
            graph.parameters.update(
                index,
                structured_name=known.structured_name,
                is_parameter=known.trainable is not None,
                trainable=bool(known.trainable) and not known.stop_gradient,
            )
            if known.stop_gradient is not None:
                graph.ssa_values.update(parameter.value_id, stop_gradient=known.stop_gradient)
