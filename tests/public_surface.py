"""Lists every public name, one a line. `python -m tests.public_surface` adds the new ones to the pinned list."""

import inspect
from pathlib import Path

import analyzer
from analyzer._cli.app import COMMANDS, app, command_named

PINNED = Path(__file__).parent / "releases" / "public.txt"


def _arguments(function):
    """One that can be passed by position must keep its place, and an optional one must stay optional."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self" and not parameter.name.startswith("_"):
            by_position = f"{place}: " * (parameter.kind is not parameter.KEYWORD_ONLY)
            yield by_position + parameter.name + "?" * (parameter.default is not parameter.empty)


def _python():
    for name in analyzer.__all__:
        yield name
        exported = getattr(analyzer, name)
        if not inspect.isclass(exported):
            continue
        for owner in [base for base in exported.__mro__ if base.__module__.startswith("analyzer")]:
            assigned = vars(owner)["__init__"].__code__.co_names if "__init__" in vars(owner) else ()
            source = inspect.getsource(owner)
            attributes = [
                member for member in assigned if f"self.{member} = " in source or f"self.{member}: " in source
            ]
            for member in {*vars(owner), *inspect.get_annotations(owner), *attributes}:
                if not member.startswith("_"):
                    yield f"{name}.{member}"
                    if inspect.isfunction(function := vars(owner).get(member)):
                        yield from (f"{name}.{member}({argument})" for argument in _arguments(function))
    for name in ("Repository", "ShardedRepository", "PaddleExecutor", "Symbol", "TensorMeta"):
        yield from (f"{name}({argument})" for argument in _arguments(getattr(analyzer, name)))


def _commands():
    yield from (flag for option in app.params for flag in option.opts)
    for name in COMMANDS:
        for option in command_named(name).params:
            flags = [flag for flag in option.opts if flag.startswith("-")]
            yield from (f"{name} {flag}" for flag in flags)
            yield from (f"{name} {flag} {choice}" for flag in flags for choice in getattr(option.type, "choices", ()))


def _sql(repo):
    own = "database_name = current_database() AND NOT starts_with({0}, '_') AND {0} <> 'alembic_version'"
    for table, column in repo.rows(
        f"SELECT table_name, column_name FROM duckdb_columns() WHERE {own.format('table_name')}"
    ).rows:
        yield f"{table}.{column}"
    macros = (
        f"SELECT function_name, parameters, function_type FROM duckdb_functions() WHERE {own.format('function_name')}"
    )
    for name, parameters, kind in repo.rows(macros).rows:
        yield from (f"{name}({place}: {parameter})" for place, parameter in enumerate(parameters))
        if kind == "table_macro":
            samples = {"roots": "'outputs'", "effects": "'all'", "kinds": "['relu']"}
            call = f"{name}({', '.join(samples.get(parameter, 'NULL') for parameter in parameters)})"
            yield from (f"{name}().{row[0]}" for row in repo.rows(f"DESCRIBE FROM {call}").rows)


def names(repo):
    parts = {"python": _python(), "command": _commands(), "sql": _sql(repo), "rule": repo.rules()["rule"]}
    return {f"{kind} {name}" for kind, listed in parts.items() for name in listed}


def pinned():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    with analyzer.Repository(":memory:") as repository:
        PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | names(repository))))
