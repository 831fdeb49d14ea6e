-- The bytes of the activations that are alive while each live op runs, if ops run in program order and each value is
-- freed after its last read. Inputs count; weights and constants do not. NULL in a program with a value of open size.
-- tensors names a relation like `shapes`.
CREATE MACRO _live_bytes(program_ids, tensors := 'main.shapes') AS TABLE
-- The live ops.
WITH running AS MATERIALIZED (
    SELECT program_id, op_id, category
    FROM main.ops
    SEMI JOIN live_ops_of(program_ids) USING (op_id)
    WHERE _chosen(program_id, program_ids)
),

-- The first and the last live op of each program.
spans AS (
    SELECT program_id, min(op_id) AS first_id, max(op_id) AS last_id FROM running GROUP BY program_id
),

-- Each value, with the last live op that reads it. An output lasts until the end of the program.
last_reads AS (
    SELECT value_id, max(op_id) AS op_id
    FROM (
        SELECT value_id, op_id FROM main.operands SEMI JOIN running USING (op_id) WHERE _chosen(program_id, program_ids)
        UNION ALL
        SELECT value_id, last_id FROM main.outputs INNER JOIN spans USING (program_id)
    )
    GROUP BY value_id
),

-- Each activation, with its bytes and the ops at which its life begins and ends.
lives AS MATERIALIZED (
    SELECT
        made.program_id,
        if(maker.category = 'input' OR made.op_id IS NULL, first_id, made.op_id) AS born_id,
        last_reads.op_id AS freed_id,
        tensor_bytes(inferred_dtype, [elements]) AS bytes
    FROM main.ssa_values AS made
    INNER JOIN query_table(tensors) USING (program_id, value_id)
    INNER JOIN spans USING (program_id)
    INNER JOIN last_reads USING (value_id)
    LEFT JOIN running AS maker ON made.op_id = maker.op_id
    WHERE
        value_id IN (SELECT value_id FROM main.inputs)
        OR (origin IN ('result', 'merge') AND maker.category NOT IN ('parameter', 'constant', 'output'))
),

-- The net change in live bytes at each op.
changes AS (
    SELECT program_id, op_id, sum(bytes) AS bytes
    FROM (
        SELECT program_id, op_id, 0 AS bytes FROM running
        UNION ALL
        SELECT program_id, born_id, bytes FROM lives
        UNION ALL
        SELECT program_id, greatest(freed_id, born_id) + 1, -bytes FROM lives
    )
    GROUP BY ALL
)

SELECT program_id, op_id, if(program_id IN (SELECT program_id FROM lives WHERE bytes IS NULL), NULL, bytes) AS bytes
FROM
    (
        SELECT program_id, op_id, try_cast(sum(bytes) OVER (PARTITION BY program_id ORDER BY op_id) AS BIGINT) AS bytes
        FROM changes
    ) AS summed
SEMI JOIN running USING (program_id, op_id);

-- The cost of each live op of some programs whose shapes are inferred. A parameter counts at its first reader.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, op_id, op_type, layer, macs, formula, parameters, weight_bytes, peak_bytes (the activations that
-- are alive while it runs) and is_uncounted.
--
-- Example:
--   SELECT layer, sum(macs) FROM costs_by_op_of([1]) GROUP BY layer;
CREATE MACRO costs_by_op_of(program_ids) AS TABLE
-- Each live op, with the bytes of the activations that are alive while it runs.
WITH _running AS MATERIALIZED (
    FROM _live_bytes(program_ids)
),

-- Each value, with the first live op that reads it.
first_reads AS (
    SELECT value_id, min(op_id) AS op_id
    FROM main.operands
    SEMI JOIN _running USING (op_id)
    WHERE op_id NOT IN (SELECT op_id FROM main.ops WHERE category = 'pack')
    GROUP BY value_id
),

-- Each op, with the size of the parameters that it holds or is the first to read.
owned AS (
    SELECT op_id, _whole_sum(elements) AS elements, _whole_sum(bytes) AS bytes
    FROM (
        SELECT op_id, elements, bytes
        FROM loaded_tensors_of(program_ids)
        INNER JOIN first_reads USING (value_id)
        WHERE is_parameter
        UNION ALL
        SELECT op_id, elements, bytes FROM _attribute_parameters(program_ids)
    ) AS parts
    GROUP BY op_id
)

SELECT
    program_id,
    op_id,
    op_type,
    layer,
    if(op_costs.op_id IS NULL, 0, macs) AS macs,
    formula,
    if(owned.op_id IS NULL, 0, owned.elements) AS parameters,
    if(owned.op_id IS NULL, 0, owned.bytes) AS weight_bytes,
    _running.bytes AS peak_bytes,
    op_costs.op_id IS NOT NULL AND formula IS NULL AS is_uncounted
FROM _running
INNER JOIN main.ops USING (program_id, op_id)
SEMI JOIN main.inferences USING (program_id)
LEFT JOIN main.op_costs USING (program_id, op_id)
LEFT JOIN owned USING (op_id);

-- The costs without which a sum is unknown. An op that the catalog lacks may cost nothing. A convolution does not.
CREATE VIEW _internal._summed_costs AS
FROM main.op_costs WHERE formula IS NOT NULL OR op_id NOT IN (SELECT op_id FROM main.ops WHERE category = 'unknown');

-- The columns of costs_of that are about multiply-accumulates, and unsure_bodies.
CREATE MACRO _total_macs(program_ids) AS TABLE
-- For each program, the ops whose cost has no formula. lacks_a_part: the sum is unknown without one of them.
WITH counted AS (
    SELECT
        program_id,
        count(*) FILTER (formula IS NULL) AS uncounted_ops,
        list(DISTINCT op_type ORDER BY op_type) FILTER (formula IS NULL) AS uncounted_types,
        bool_or(op_id IN (SELECT op_id FROM _internal._summed_costs WHERE formula IS NULL)) AS lacks_a_part
    FROM main.op_costs
    INNER JOIN main.ops USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids)
    GROUP BY program_id
)

SELECT
    program_id,
    CASE
        WHEN lacks_a_part THEN NULL
        WHEN program_id NOT IN (SELECT program_id FROM main.size_limits WHERE verdict = 'fails')
            THEN try_cast(macs_formula AS BIGINT)
    END AS macs,
    macs_formula AS formula,
    coalesce(uncounted_ops, 0) AS uncounted_ops,
    coalesce(uncounted_types, []) AS uncounted_types,
    unsure_bodies
FROM main.inferences
LEFT JOIN counted USING (program_id)
WHERE _chosen(program_id, program_ids);

-- The cost of each of some programs whose shapes are inferred, at the sizes that they declare. costs_at takes others.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, macs (NULL while it depends on an open dimension, or lacks a layer), formula, parameters,
-- weight_bytes, peak_bytes, uncounted_ops, uncounted_types and unsure_bodies.
--
-- Example:
--   SELECT program_id, macs / parameters FROM costs_of('all');
CREATE MACRO costs_of(program_ids) AS TABLE
-- The most bytes of activations that each program has alive at once.
WITH peaks AS (
    SELECT program_id, max(bytes) AS peak_bytes FROM _live_bytes(program_ids) GROUP BY program_id
)

SELECT
    program_id,
    macs,
    formula,
    if(sizes.program_id IS NULL, 0, elements) AS parameters,
    if(sizes.program_id IS NULL, 0, bytes) AS weight_bytes,
    peak_bytes,
    uncounted_ops,
    uncounted_types,
    unsure_bodies
FROM _total_macs(program_ids)
LEFT JOIN _parameter_totals(program_ids) AS sizes USING (program_id)
LEFT JOIN peaks USING (program_id);
