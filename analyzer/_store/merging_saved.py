"""Merges what users saved by name: audits, gradient maps and the runtime cache. None of it holds an id."""

from analyzer import schema
from analyzer._store.database import Database
from analyzer._store.streams import incoming

TABLES = {
    "audits", "findings", "statement_runtime_cache", "_statement_counter",
    "gradient_maps", "gradient_map_ops", "gradient_map_values",
}  # fmt: skip

_MAP_DIGESTS = """
    WITH links AS (
        SELECT map_name AS name, json_merge_patch(to_json(o), '{"map_name": null}') AS link FROM main.gradient_map_ops o
        UNION ALL
        SELECT map_name, json_merge_patch(to_json(v), '{"map_name": null}') FROM main.gradient_map_values v
    )
    SELECT name, md5(concat(sha256, block, string_agg(link, '' ORDER BY link::TEXT)))
    FROM main.gradient_maps LEFT JOIN links USING (name)
    GROUP BY name, sha256, block
    ORDER BY name
"""


def add(database: Database, source: Database) -> list[str]:
    """Gives notes for the user."""
    _add_findings(database, source)
    # An incoming statement program takes over its name, so the entry of that name goes with it.
    with incoming(database, source, "FROM main.statement_runtime_cache"):
        database.execute("INSERT OR REPLACE INTO main.statement_runtime_cache BY NAME FROM _incoming")
    counter = schema.statement_counter
    if numbers := database.column(counter.select()) + source.column(counter.select()):
        database.execute(counter.delete())
        database.execute(counter.insert().values(next_number=max(numbers)))
    return _add_gradient_maps(database, source)


def _add_gradient_maps(database: Database, source: Database) -> list[str]:
    """They are edits, so one whose name is taken by another is kept too, under a name made from its content."""
    ours = dict(database.all(_MAP_DIGESTS))
    theirs = dict(source.all(_MAP_DIGESTS))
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
    """Audits of one name become one. Where both have findings of a rule in a file, the later audit's stay."""
    rows = "SELECT *, coalesce(path, sha256) AS place FROM main.findings JOIN main.audits USING (audit)"
    with incoming(database, source, rows):
        database.execute("CREATE TEMP TABLE _theirs AS FROM _incoming")
    database.execute(
        f"""
        DELETE FROM _theirs USING ({rows}) AS ours
        WHERE (_theirs.audit, _theirs.rule, _theirs.place) = (ours.audit, ours.rule, ours.place)
            AND _theirs.saved_at <= ours.saved_at;
        DELETE FROM main.findings
        WHERE (audit, rule, coalesce(path, sha256)) IN (SELECT audit, rule, place FROM _theirs);
        INSERT INTO main.findings BY NAME SELECT * EXCLUDE (place, saved_at) FROM _theirs;
        DROP TABLE _theirs
        """
    )
    with incoming(database, source, "FROM main.audits"):
        database.execute(
            """
            MERGE INTO main.audits USING _incoming USING (audit)
            WHEN MATCHED THEN UPDATE SET saved_at = greatest(audits.saved_at, _incoming.saved_at)
            WHEN NOT MATCHED THEN INSERT BY NAME
            """
        )
