-- Axes as JSON text, counted from 0 in a tensor of that rank. Without a rank the text stays as it is.
CREATE MACRO _counted_from_zero(json_text, rank) AS
CASE WHEN rank IS NULL THEN json_text ELSE coalesce(
    [if(axis < 0, axis + greatest(rank, 1), axis) FOR axis IN _as_numbers(json_text)]::VARCHAR, json_text
) END;

-- The steps of a pattern whose conditions an op meets. Returns step, op_node.
--
-- items: as from _pattern_items. fitting: step and op_node. sources: item, op_node and value_node, for each value that
-- such an op reads as the item's argument, also through copies and calls. frames: as from _frames.
CREATE MACRO _meeting_conditions(pattern, program_ids, items, fitting, sources, frames) AS TABLE
-- Each condition, with each op that it is asked of.
WITH RECURSIVE _asked AS MATERIALIZED (
    SELECT item, step, op_node, argument, comparison, wanted
    FROM query_table(items)
    INNER JOIN query_table(fitting) USING (step)
    WHERE argument IS NOT NULL
),

-- The ops that are asked for their axis.
_asked_ops AS MATERIALIZED (
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND op_id IN (SELECT _id_of(op_node) FROM _asked WHERE argument = 'axis')
),

-- The arguments that the conditions name. An axis comes with its rank, as a condition may count from the end.
_stated AS (
    SELECT op_id, name, value, NULL::BIGINT AS rank
    FROM main.constant_arguments
    WHERE _chosen(program_id, program_ids) AND list_contains(_pattern_arguments(pattern), name) AND name <> 'axis'
    UNION ALL
    SELECT op_id, 'axis', value, rank
    FROM _axes_of('_asked_ops')
    WHERE list_contains(_pattern_arguments(pattern), 'axis')
),

-- The constants, and those of functions that refer to an attribute of the call.
_literal_values AS (
    SELECT value_id, value FROM _internal._constants WHERE _chosen(program_id, program_ids)
    UNION ALL
    SELECT value_id, sets.value
    FROM main.ops
    INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
    INNER JOIN main.ssa_values USING (program_id, op_id)
    WHERE _chosen(program_id, program_ids) AND category = 'constant' AND sets.type = 'reference'
),

-- The ops that call a function.
_callers AS MATERIALIZED (
    FROM main.ops WHERE op_id IN (SELECT call_ids[-1] FROM query_table(frames))
),

-- The attributes that each frame is called with, as a reference to them is written.
_given AS MATERIALIZED (
    SELECT frame, outer_frame, '{"attribute":"' || slot || '"}' AS reference, text
    FROM query_table(frames)
    INNER JOIN _attribute_arguments('_callers') ON call_ids[-1] = op_id
),

-- The value that each condition is about, and again for each reference that is followed out of a frame.
_actual (item, op_node, frame, value, rank) AS (
    (
        SELECT item, op_node, _frame_of(op_node), value, rank
        FROM _asked
        INNER JOIN _stated ON _id_of(op_node) = op_id AND argument = name
        UNION ALL
        SELECT _asked.item, op_node, _frame_of(value_node), value, NULL
        FROM _asked
        INNER JOIN query_table(sources) USING (item, op_node)
        INNER JOIN _literal_values ON _id_of(value_node) = value_id
        -- Where an axis is stated, it is already counted from 0. Its literal is not, and would be a second answer.
        ANTI JOIN _stated ON _id_of(op_node) = op_id AND argument = name AND name = 'axis'
    )
    UNION ALL
    SELECT item, op_node, outer_frame, text, rank
    FROM _actual
    INNER JOIN _given USING (frame)
    WHERE value = reference
),

-- Both sides of each condition, with axes counted alike.
_compared AS (
    SELECT
        step, op_node, item, comparison,
        _counted_from_zero(value, rank) AS value, _counted_from_zero(wanted, rank) AS wanted
    FROM _asked
    LEFT JOIN _actual USING (item, op_node)
)

SELECT step, op_node
FROM _compared
GROUP BY step, op_node
HAVING count(DISTINCT item) = count(DISTINCT item) FILTER (value NOT LIKE '{%' AND _meets(value, comparison, wanted));
