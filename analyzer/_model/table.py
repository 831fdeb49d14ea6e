"""`Table`, the form in which every layer gives an answer that has rows.

The library turns a table into a DataFrame at the last moment. Commands print it as it is, since importing pandas takes
longer than most of them do.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

Row = dict[str, Any]
_Arguments = ParamSpec("_Arguments")

TEXT = "text"  # stands for the dtype that the installed pandas gives to strings
_DTYPES = {
    "BOOLEAN": "bool",
    "INTEGER": "int32",
    "BIGINT": "int64",
    "HUGEINT": "float64",
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "VARCHAR": TEXT,
}
_NULLABLE_DTYPES = {"bool": "boolean", "int32": "Int32", "int64": "Int64"}


@dataclass(frozen=True)
class Table:
    """Rows of plain values, with None for what is unknown. Its methods give new tables.

    `dtypes` has the columns in order, each with the dtype that it gets in a DataFrame. `attrs` has facts about the
    whole answer, as a DataFrame's has.
    """

    dtypes: Mapping[str, str]
    rows: list[Row]
    attrs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_tuples(cls, dtypes: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> "Table":
        return cls(dtypes, [dict(zip(dtypes, row, strict=True)) for row in rows])

    @classmethod
    def of_result(cls, result: "duckdb.DuckDBPyConnection") -> "Table":
        """Fetches the result of the query that a connection has just run."""
        dtypes = {name: _DTYPES.get(str(type_), "object") for name, type_, *_ in result.description}
        return cls.of_tuples(dtypes, result.fetchall())

    @classmethod
    def of_frame(cls, frame: "pd.DataFrame | Table") -> "Table":
        """The rows and the `attrs` of a DataFrame that a user has passed in. A table is given back as it is."""
        if isinstance(frame, Table):
            return frame
        cells = frame.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]
        table = cls.of_tuples(dict.fromkeys(frame.columns, "object"), cells)
        return table.with_attrs(**{str(key): fact for key, fact in frame.attrs.items()})

    @property
    def columns(self) -> list[str]:
        return list(self.dtypes)

    def column(self, name: str) -> list[Any]:
        return [row[name] for row in self.rows]

    def with_rows(self, rows: Iterable[Mapping[str, Any]]) -> "Table":
        """The table with these rows in place of its own. A cell that one of them lacks is None."""
        return replace(self, rows=[{name: row.get(name) for name in self.dtypes} for row in rows])

    def where(self, is_wanted: Callable[[Row], object]) -> "Table":
        return replace(self, rows=list(filter(is_wanted, self.rows)))

    def select(self, *names: str) -> "Table":
        """The table with only these columns, in this order."""
        return replace(self, dtypes={name: self.dtypes[name] for name in names}).with_rows(self.rows)

    def without(self, *names: str) -> "Table":
        return self.select(*(name for name in self.dtypes if name not in names))

    def with_column(self, name: str, cells: Iterable[Any], dtype: str = TEXT) -> "Table":
        """The table with one more column at its end, or with other cells in the column of that name."""
        rows = [row | {name: cell} for row, cell in zip(self.rows, cells, strict=True)]
        return replace(self, dtypes={**self.dtypes, name: dtype}, rows=rows)

    def with_mapped(self, name: str, convert: Callable[[Any], Any]) -> "Table":
        """The table with a function applied to each cell of one column that is not None."""
        cells = [None if cell is None else convert(cell) for cell in self.column(name)]
        return self.with_column(name, cells, "object")

    def with_attrs(self, **attrs: Any) -> "Table":
        return replace(self, attrs=self.attrs | attrs)

    def frame(self) -> "pd.DataFrame":
        """The table as a DataFrame. As in DuckDB's frames, a column gets a nullable dtype if it has a None."""
        import pandas as pd

        text_dtype, columns = pd.Series([""]).dtype, {}
        for name, dtype in self.dtypes.items():
            cells = self.column(name)
            if dtype in _NULLABLE_DTYPES and None in cells:
                dtype = _NULLABLE_DTYPES[dtype]
            columns[name] = pd.Series(cells, dtype=text_dtype if dtype == TEXT else dtype)
        frame = pd.DataFrame(columns)
        frame.attrs.update(self.attrs.items())
        return frame


def as_frame(method: Callable[_Arguments, Table]) -> Callable[_Arguments, "pd.DataFrame"]:
    """Decorates a public method that computes a table, so that its callers get a DataFrame."""

    @wraps(method)
    def give_frame(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> "pd.DataFrame":
        return method(*arguments, **options).frame()

    return give_frame


def as_table(method: Callable[_Arguments, "pd.DataFrame"]) -> Callable[_Arguments, Table]:
    """Undoes `as_frame` on a bound method. A command calls `as_table(repository.diff)(old, new)`."""
    bound: Any = method
    undecorated: Callable[_Arguments, Table] = bound.__wrapped__.__get__(bound.__self__)
    return undecorated
