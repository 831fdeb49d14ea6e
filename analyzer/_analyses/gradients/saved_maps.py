"""The gradient maps of a database, by name."""

from collections.abc import Callable, Iterator, Mapping

from analyzer._analyses.gradients import map_storage
from analyzer._analyses.gradients.gradient_map import GradientMap
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import MissingKey, NotFound, close_matches
from analyzer._store.database import Database


class GradientMaps(Mapping[str, GradientMap]):
    """`repo.gradient_maps`: the saved gradient maps, by name.

    Each look-up loads a new, independent map. `GradientMap.save` adds one, and `del` forgets one.
    """

    def __init__(self, database: Database, open_program: Callable[[int], StoredProgram]) -> None:
        self._database = database
        self._open_program = open_program

    def __repr__(self) -> str:
        return f"GradientMaps({list(self)})"

    def __iter__(self) -> Iterator[str]:
        return iter(map_storage.names(self._database))

    def __len__(self) -> int:
        return len(map_storage.names(self._database))

    def __contains__(self, name: object) -> bool:
        return name in map_storage.names(self._database)

    def __getitem__(self, name: str) -> GradientMap:
        self._require(name)
        sha256, program_id, block = map_storage.header(self._database, name)
        if program_id is None:
            raise NotFound(f"the program of the gradient map {name!r} ({sha256[:12]}) is not stored. Ingest it again.")
        program = self._open_program(program_id)
        return GradientMap(
            self._database, program, map_storage.load(self._database, program, name), program.blocks[block], name
        )

    def __delitem__(self, name: str) -> None:
        self._require(name)
        map_storage.delete(self._database, name)

    def _require(self, name: str) -> None:
        if name not in self:
            raise MissingKey(f"there is no gradient map named {name!r}.{close_matches(str(name), self)}")
