"""The metadata that every table joins, and shorthands for described columns."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, MetaData, Text
from sqlalchemy.types import TypeEngine

metadata = MetaData()


def column(name: str, type_: TypeEngine[Any], about: str, null: bool = False, key: bool = False) -> Column[Any]:
    return Column(name, type_, comment=about, nullable=null, primary_key=key, autoincrement=False)


def text(name: str, about: str, *, null: bool = False, key: bool = False) -> Column[Any]:
    return column(name, Text(), about, null, key)


def integer(name: str, about: str, *, null: bool = False, key: bool = False) -> Column[Any]:
    return column(name, Integer(), about, null, key)


def big(name: str, about: str, *, null: bool = False, key: bool = False) -> Column[Any]:
    return column(name, BigInteger(), about, null, key)


def flag(name: str, about: str, *, null: bool = False) -> Column[Any]:
    return column(name, Boolean(), about, null)


def program_id() -> Column[Any]:
    """Rows of a table with this column are removed with their program."""
    return refers(integer("program_id", "The program that the row belongs to."), "programs.program_id")


def refers(holder: Column[Any], target: str) -> Column[Any]:
    """The key is declared for joins and for `merge`, which shifts ids. The database does not enforce it."""
    holder.append_foreign_key(ForeignKey(target))
    return holder


def reference(name: str, target: str, about: str, *, null: bool = False) -> Column[Any]:
    return refers(big(name, about, null=null), target)


def identity(name: str, about: str) -> Column[Any]:
    """An id at home. It is drawn from the counter of its name in `_next_ids`."""
    made = big(name, about)
    made.info["is_identity"] = True
    return made
