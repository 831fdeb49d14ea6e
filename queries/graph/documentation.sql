-- The public tables, views and macros of this database, a user's own too, with their comments.
CREATE MACRO _documentation() AS TABLE
-- Every table, view and macro that DuckDB knows, in any attached database.
WITH objects AS (
    SELECT database_name, table_name AS name, 'table' AS type, comment FROM duckdb_tables()
    UNION ALL
    SELECT database_name, view_name AS name, 'view' AS type, comment FROM duckdb_views()
    UNION ALL
    SELECT database_name, function_name AS name, 'macro' AS type, comment FROM duckdb_functions()
)

SELECT name, type, comment AS description
FROM objects
WHERE database_name = current_database() AND NOT starts_with(name, '_') AND name <> 'alembic_version';
