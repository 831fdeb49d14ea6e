"""What each statement program was first run with."""

from collections.abc import Iterator
from typing import Any

from analyzer._errors import NotFound, close_matches
from analyzer._statements.arguments import from_json, require_name, to_json
from analyzer._store.database import Database


class MissingKey(NotFound, KeyError):
    """Also a KeyError, as Paddle raises and as `Mapping` expects."""

    __str__ = Exception.__str__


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
        """None if it was never set, as for the other two."""
        return self._get(key, "origin_inputs")

    def get_origin_outputs(self, key: str) -> Any:
        return self._get(key, "origin_outputs")

    def get_free_vars(self, key: str) -> Any:
        return self._get(key, "free_vars")

    def has_key(self, key: str) -> bool:
        return key in self._keys()

    __contains__ = has_key

    def __getitem__(self, key: str) -> tuple[Any, Any, Any]:
        """Origin inputs, origin outputs and free variables."""
        if key not in self:
            raise MissingKey(f"the runtime cache has nothing for {key!r}.{close_matches(str(key), self._keys())}")
        return self.get_origin_inputs(key), self.get_origin_outputs(key), self.get_free_vars(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def _keys(self) -> list[str]:
        return self._database.column("SELECT name FROM main.statement_runtime_cache ORDER BY name")

    def _set(self, key: str, column: str, value: Any) -> None:
        require_name(key, "a runtime cache entry")
        text = to_json(value)
        with self._database.transaction():
            self._database.execute(
                f"INSERT INTO main.statement_runtime_cache (name, {column}) VALUES ($key, $text) "
                f"ON CONFLICT DO UPDATE SET {column} = excluded.{column}",
                key=key,
                text=text,
            )
        self._live[key, column] = text, value

    def _get(self, key: str, column: str) -> Any:
        sql = f"SELECT {column} FROM main.statement_runtime_cache WHERE name = $key AND {column} IS NOT NULL"
        for stored in self._database.column(sql, key=require_name(key, "a runtime cache entry")):
            text, value = self._live.get((key, column), (None, None))
            return value if text == stored else from_json(stored)
        return None
