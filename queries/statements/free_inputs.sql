-- The symbols that are read before any statement writes them. A statement reads before it writes. statements
-- names a relation with program_id, position, and the lists reads and writes.
CREATE MACRO _free_symbols(statements) AS TABLE
-- Each read and each write of a symbol, with the position of its statement.
WITH _mentions AS (
    SELECT program_id, unnest(reads) AS name, position AS read_at, NULL AS written_at FROM query_table(statements)
    UNION ALL
    SELECT program_id, unnest(writes) AS name, NULL AS read_at, position AS written_at FROM query_table(statements)
)

SELECT program_id, row_number() OVER (PARTITION BY program_id ORDER BY name) - 1 AS position, name
FROM _mentions
GROUP BY program_id, name
HAVING min(read_at) <= coalesce(min(written_at), min(read_at));

-- The free inputs of some statement programs, as Paddle's analyse_inputs gives them: the symbols that are read
-- before any statement writes them. A layer's weights are not symbols.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, position (sorted as text, so var_10 precedes var_2), name, value_id.
--
-- Example:
--   FROM free_inputs_of([1]);
CREATE MACRO free_inputs_of(program_ids) AS TABLE
-- The statements of the chosen programs.
WITH _chosen_statements AS (
    SELECT program_id, position, reads, writes FROM _internal._statements WHERE _chosen(program_id, program_ids)
),

-- Each symbol, with the value that its first read sees. The operands of a statement are its reads, in order.
first_reads AS (
    SELECT
        program_id,
        listed.reads[uses.position + 1] AS name,
        arg_min(uses.value_id, uses.op_id) AS value_id
    FROM main.statements AS listed
    INNER JOIN main.uses USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids)
    GROUP BY ALL
)

SELECT program_id, free.position, name, first_reads.value_id
FROM _free_symbols('_chosen_statements') AS free
INNER JOIN first_reads USING (program_id, name);

-- free_inputs_of for all programs.
--
-- Example:
--   SELECT program_id, list(name ORDER BY position) FROM free_inputs GROUP BY ALL;
CREATE VIEW free_inputs AS
SELECT program_id, position, name, value_id FROM free_inputs_of('all');
