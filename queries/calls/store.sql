-- Statements that list the database's own objects, and bring it up to date with a new SQL library or op catalog.
-- Python runs them by name, with `library.query`.

-- name: named_objects
-- Every table, view and macro of the database, ours and the user's, with the SQL that reads others.
SELECT schema_name, table_name, 'TABLE' AS type, NULL AS sql, comment
FROM duckdb_tables()
WHERE database_name = current_database()
UNION ALL
SELECT schema_name, view_name, 'VIEW', sql, comment
FROM duckdb_views()
WHERE database_name = current_database() AND NOT internal
UNION ALL
SELECT schema_name, function_name, 'MACRO', macro_definition, comment
FROM duckdb_functions()
WHERE database_name = current_database() AND NOT internal;

-- name: follow_catalog
-- Gives stored ops the kind, category and effect of a corrected catalog. `_former_catalog` is the one that they had.
UPDATE main.ops
SET
    -- A reader may have put the op's own rank in its kind: `conv3d` for the catalog's `conv2d`.
    kind = if(
        ops.kind <> corrected.former_kind,
        regexp_replace(corrected.kind, '2d', coalesce(nullif(regexp_extract(ops.kind, '\dd'), ''), '2d')),
        corrected.kind
    ),
    family = corrected.family,
    category = corrected.category,
    effect = if(corrected.effect <> 'random', corrected.effect, coalesce(ops.own_effect, corrected.effect))
FROM (
    SELECT op_catalog.*, former.kind AS former_kind
    FROM main.op_catalog
    LEFT JOIN _former_catalog AS former USING (dialect, op_type)
    WHERE
        (op_catalog.kind, op_catalog.family, op_catalog.category, op_catalog.effect)
        IS DISTINCT FROM (former.kind, former.family, former.category, former.effect)
) AS corrected
WHERE ops.dialect = corrected.dialect AND ops.op_type = corrected.op_type;

-- An op that is in no catalog, such as a statement, has the family of its kind.
UPDATE main.ops
SET family = known.family
FROM (SELECT kind, min(family) AS family FROM main.op_catalog GROUP BY kind) AS known
WHERE ops.family IS NULL AND ops.kind = known.kind;

-- An op that the catalog no longer has may do anything.
UPDATE main.ops
SET category = 'unknown', effect = 'unknown'
WHERE (dialect, op_type) IN (
    SELECT (dialect, op_type) FROM _former_catalog ANTI JOIN main.op_catalog USING (dialect, op_type)
);

-- A call of a model's own function has the strongest effect of the ops that it runs, at any depth.
UPDATE main.ops
SET effect = strongest.effect
FROM (
    -- Each call of a model's own function, with the block of that function.
    WITH RECURSIVE bodies AS (
        SELECT ops.op_id, blocks.block_id
        FROM main.program_properties AS defined
        INNER JOIN main.ops ON defined.program_id = ops.program_id AND defined.name = 'function:' || ops.op_type
        INNER JOIN main.blocks ON defined.program_id = blocks.program_id AND defined.value = blocks.position::VARCHAR
        WHERE ops.category = 'call'
    ),

    -- The blocks that each call runs: its function, the bodies in that, and the functions that those call.
    reached (call_id, block_id) AS (
        SELECT op_id, block_id FROM bodies
        UNION
        SELECT reached.call_id, inside.block_id
        FROM reached
        INNER JOIN main.ops USING (block_id)
        INNER JOIN (FROM bodies
        UNION ALL
        SELECT parent_op_id, block_id FROM main.blocks) AS inside USING (op_id)
    )

    SELECT
        call_id,
        arg_max(effect, list_position(['random', 'state', 'io', 'unknown'], effect))
            FILTER (op_id NOT IN (SELECT op_id FROM bodies)) AS effect
    FROM reached
    INNER JOIN main.ops USING (block_id)
    GROUP BY call_id
) AS strongest
WHERE ops.op_id = strongest.call_id AND ops.effect IS DISTINCT FROM strongest.effect;

-- name: add_edges
-- Stores the dependency edges of some programs. They are sorted, so that a filter on `program_id` skips the rest.
INSERT INTO _internal._node_edges BY NAME SELECT * FROM _find_dependencies($ids) ORDER BY program_id;

-- name: add_dead_nodes
-- Stores the dead nodes of some programs, whose edges are stored.
INSERT INTO _internal._unneeded_nodes BY NAME FROM _find_dead_nodes($ids);

-- name: program_tables
-- Our tables whose rows belong to a program.
SELECT table_name FROM duckdb_columns()
WHERE database_name = current_database() AND schema_name IN ('main', '_internal') AND column_name = 'program_id'
    AND table_name IN (SELECT name FROM _internal._library WHERE type = 'TABLE')
    AND NOT starts_with(table_name, '_kept_')
ORDER BY table_name;

-- name: columns_of
-- The columns of a table or a view.
SELECT column_name AS name, data_type AS type, comment AS description
FROM duckdb_columns()
WHERE table_name = $name AND database_name = current_database()
ORDER BY column_index;

-- name: keep_former_catalog
-- Copies the catalog before it is replaced, for `follow_catalog`.
CREATE OR REPLACE TEMP TABLE _former_catalog AS FROM main.op_catalog;

-- name: unlist_library
-- Forgets which objects opgraph installed, before it installs them anew. The rows that record the database's folder
-- and the dialects from outside the package are no such objects, so they stay.
DELETE FROM _internal._library WHERE type NOT IN ('FOLDER', 'KEPT') AND NOT starts_with(type, 'DIALECT ');

-- name: unlist
-- Forgets the entries of one type in the list of what opgraph installed.
DELETE FROM _internal._library WHERE type = $type;
