"""Which variables a user's names and globs mean."""

from fnmatch import fnmatchcase
from functools import cached_property

from analyzer._handles.graph import Value
from analyzer._handles.program import StoredProgram, Values
from analyzer._model.arguments import listed
from analyzer._model.errors import NotFound, close_matches
from analyzer._store.database import Database
from analyzer._store.library import query

Variable = str | Value


class Names:
    """Resolves a user's names and globs to a program's variables. A variable is the tensor that writes go to."""

    def __init__(self, database: Database, program: StoredProgram) -> None:
        self._database = database
        self._program = program
        sql = query("sharding.variables_by_name")
        self._meanings: dict[str, str] = dict(self._database.all(sql, program=program.program_id))

    def find(self, name: Variable) -> str | None:
        return self._meanings.get(name if isinstance(name, str) else self._program.value(name).name)

    def variable(self, name: Variable) -> str:
        if (found := self.find(name)) is None:
            raise NotFound(
                f"no variable named {name!r} in {self._program.name}."
                + (close_matches(str(name), self._meanings) or " `opgraph show PROGRAM --values` lists them.")
            )
        return found

    def variables(self, names: Values) -> list[str]:
        """The variables that these names and globs mean."""
        return self._expand(names, "variable")

    def parameters(self, names: Values) -> list[str]:
        """Like `variables`, but a glob matches only parameters. An exact name can still be any variable's."""
        return self._expand(names, "parameter")

    def _expand(self, names: Values, noun: str) -> list[str]:
        found: list[str] = []
        for name in listed(names):
            if isinstance(name, Value) or name in self._meanings or not set(name) & set("*?["):
                found.append(self.variable(name))
                continue
            matches = [
                variable
                for known, variable in self._meanings.items()
                if (noun == "variable" or variable in self._parameters) and fnmatchcase(known, name)
            ]
            if not matches:
                raise NotFound(f"no {noun} of {self._program.name} matches {name!r}.")
            found += matches
        return list(dict.fromkeys(found))

    @cached_property
    def _parameters(self) -> set[str]:
        """The names that count as parameters: the weights that optimizers update, or all weights if they update none.

        The weights also hold the learning rate, which is no parameter.
        """
        database, program = self._database, self._program.program_id
        updated = database.column(
            query("pruning.updated_variables"),
            program=program,
        )
        weights = set(database.column(query("sharding.parameter_names"), program=program))
        return weights.intersection(updated) or weights
