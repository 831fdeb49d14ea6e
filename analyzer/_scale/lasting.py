"""Merges the tables whose rows belong to no program and no file. They hold no ids, so rows are copied as they are."""

from analyzer._scale.streams import incoming
from analyzer._store.database import Database

TABLES = {"audits", "findings", "statement_runtime_cache", "_statement_counter"}


def add(database: Database, source: Database) -> list[str]:
    """Gives notes for the user."""
    _add_findings(database, source)
    # An incoming statement program takes over its name, so the entry of that name goes with it.
    with incoming(database, source, "FROM main.statement_runtime_cache"):
        database.execute("INSERT OR REPLACE INTO main.statement_runtime_cache BY NAME FROM _incoming")
    counter = "SELECT next_number FROM main._statement_counter"
    if numbers := database.column(counter) + source.column(counter):
        database.execute("DELETE FROM main._statement_counter")
        database.execute("INSERT INTO main._statement_counter VALUES ($next)", next=max(numbers))
    return []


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
