"""Merges what users saved by name: audits, runs, gradient maps and the runtime cache. None holds an id."""

from sqlalchemy import select

from analyzer import schema
from analyzer._store import runs
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.streams import incoming

TABLES = {
    "audits", "_audit_coverage", "findings", "statement_runtime_cache", "_statement_counter",
    "gradient_maps", "gradient_map_ops", "gradient_map_values", *runs.TABLES,
}  # fmt: skip


def add(database: Database, source: Database, added_names: list[str]) -> list[str]:
    """Merges the source's saved audits, runs, runtime cache and gradient maps, and returns notes for the user.

    `added_names` are those of the statement programs that this merge has copied.
    """
    _add_findings(database, source)
    for table, headers in runs.TABLES.items():
        with incoming(database, source, f"FROM _internal.{table}"):
            database.execute(
                f"INSERT INTO _internal.{table} BY NAME FROM _incoming ANTI JOIN _internal.{headers} USING (run)"
            )
    # A statement program that was added takes over its name, so the entry of that name goes with it.
    entries = schema.statement_runtime_cache
    names = set(source.column(select(entries.c.name))).intersection(added_names)
    database.execute(entries.delete().where(entries.c.name.in_(names)))
    with incoming(database, source, "FROM main.statement_runtime_cache"):
        database.execute("INSERT OR IGNORE INTO main.statement_runtime_cache BY NAME FROM _incoming")
    counter = schema.statement_counter
    if numbers := database.column(counter.select()) + source.column(counter.select()):
        database.execute(counter.delete())
        database.execute(counter.insert().values(next_number=max(numbers)))
    return _add_gradient_maps(database, source)


def _add_gradient_maps(database: Database, source: Database) -> list[str]:
    """Copies the gradient maps that the database lacks, and returns a note for each that is renamed.

    Maps hold users' edits, so one whose name is taken by another is kept too, under a name made from its content.
    """
    ours = dict(database.all(query("merging.map_digests")))
    theirs = dict(source.all(query("merging.map_digests")))
    names = {}
    for name, digest in theirs.items():
        new_name = name
        while ours.get(new_name, digest) != digest or (new_name != name and new_name in theirs.keys() - ours.keys()):
            new_name += f"@{digest[:8]}"
        if new_name not in ours:
            names[name] = new_name
    keys = {"gradient_maps": "name", "gradient_map_ops": "map_name", "gradient_map_values": "map_name"}
    for table, key in keys.items() if names else ():
        with incoming(database, source, f"FROM main.{table}"):
            database.execute(
                f"INSERT INTO main.{table} BY NAME SELECT * REPLACE ($new[list_position($old, {key})] AS {key}) "
                f"FROM _incoming WHERE list_contains($old, _incoming.{key})",
                old=list(names),
                new=list(names.values()),
            )
    return [
        f"Another gradient map is named {old!r}, so this one is {new!r}." for old, new in names.items() if old != new
    ]


def _add_findings(database: Database, source: Database) -> None:
    """Merges saved audits. For each audit, rule and file, the findings of the later run stay."""
    with incoming(database, source, "FROM _internal._audit_coverage"):
        database.execute(query("merging.add_coverage"))
    with incoming(database, source, "FROM main.findings"):
        database.execute(query("merging.add_findings"))
    with incoming(database, source, "FROM main.audits"):
        database.execute(query("merging.add_audits"))
