"""Stores the inputs, outputs and free variables that each statement program was first run with."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from analyzer import schema
from analyzer._capture.statements.arguments import from_json, require_name, to_json
from analyzer._model.errors import MissingKey, close_matches
from analyzer._store.database import Database

_ENTRIES = schema.statement_runtime_cache


class RuntimeCache:
    """`repo.statements.runtime_cache`: Paddle's `SIRRuntimeCache`, kept in the database.

    A key needs no program of its name. While the repository is open, a getter gives the very object that was set.
    After reopening it gives an equal one, with a `TensorMeta` for each tensor and an `Opaque` for each function.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._live: dict[tuple[str, str], tuple[str, Any]] = {}

    def set_origin_inputs(self, key: str, inputs: Any) -> None:
        self._set(key, "origin_inputs", inputs)

    def set_origin_outputs(self, key: str, outputs: Any) -> None:
        self._set(key, "origin_outputs", outputs)

    def set_free_vars(self, key: str, free_vars: Any) -> None:
        self._set(key, "free_vars", free_vars)

    def get_origin_inputs(self, key: str) -> Any:
        """The inputs that were set for a key. Like the other two getters, it gives None if none were."""
        return self._get(key, "origin_inputs")

    def get_origin_outputs(self, key: str) -> Any:
        return self._get(key, "origin_outputs")

    def get_free_vars(self, key: str) -> Any:
        return self._get(key, "free_vars")

    def has_key(self, key: str) -> bool:
        return key in self._keys()

    __contains__ = has_key

    def __getitem__(self, key: str) -> tuple[Any, Any, Any]:
        """A key's origin inputs, origin outputs and free variables."""
        if key not in self:
            raise MissingKey(f"the runtime cache has nothing for {key!r}.{close_matches(str(key), self._keys())}")
        return self.get_origin_inputs(key), self.get_origin_outputs(key), self.get_free_vars(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def _keys(self) -> list[str]:
        return self._database.column(select(_ENTRIES.c.name).order_by(_ENTRIES.c.name))

    def _set(self, key: str, column: str, value: Any) -> None:
        require_name(key, "a runtime cache entry")
        text = to_json(value)
        with self._database.transaction():
            change = (
                _ENTRIES.update().where(_ENTRIES.c.name == key) if key in self else _ENTRIES.insert().values(name=key)
            )
            self._database.execute(change.values({column: text}))
        self._live[key, column] = text, value

    def _get(self, key: str, column: str) -> Any:
        entry = select(_ENTRIES.c[column]).where(_ENTRIES.c.name == require_name(key, "a runtime cache entry"))
        for stored in filter(None, self._database.column(entry)):
            text, value = self._live.get((key, column), (None, None))
            return value if text == stored else from_json(stored)
        return None
