"""The gradient maps of a database, by name."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from analyzer._errors import NotFound, close_matches
from analyzer._gradient_maps import storage
from analyzer._gradient_maps.gradient_map import GradientMap

if TYPE_CHECKING:
    from analyzer._repository import Repository


class _NoSuchMap(NotFound, KeyError):
    """A mapping's `get` expects a KeyError."""

    def __str__(self) -> str:
        return str(self.args[0])


class GradientMaps(Mapping[str, GradientMap]):
    """Each look-up loads a new, independent map. `GradientMap.save` adds one, and `del` forgets one."""

    def __init__(self, repository: "Repository") -> None:
        self._repository = repository
        self._database = repository._database

    def __repr__(self) -> str:
        return f"GradientMaps({list(self)})"

    def __iter__(self) -> Iterator[str]:
        return iter(storage.names(self._database))

    def __len__(self) -> int:
        return len(storage.names(self._database))

    def __contains__(self, name: object) -> bool:
        return name in storage.names(self._database)

    def __getitem__(self, name: str) -> GradientMap:
        self._require(name)
        ((sha256, program_id, block),) = self._database.all(
            "SELECT sha256, program_id, block FROM main.gradient_maps AS maps LEFT JOIN main.programs USING (sha256) "
            "WHERE maps.name = $name",
            name=name,
        )
        if program_id is None:
            raise NotFound(f"the program of the gradient map {name!r} ({sha256[:12]}) is not stored. Ingest it again.")
        program = self._repository.program(program_id)
        return GradientMap(program, storage.load(program, name), program.blocks[block], name)

    def __delitem__(self, name: str) -> None:
        self._require(name)
        storage.delete(self._database, name)

    def _require(self, name: str) -> None:
        if name not in self:
            raise _NoSuchMap(f"there is no gradient map named {name!r}.{close_matches(str(name), self)}")
