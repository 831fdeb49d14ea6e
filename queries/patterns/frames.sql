-- A model's own function is stored once, and a pattern sees it once for each call, as if it were inlined. A frame is
-- one such call, reached through the calls around it. Frame 0 is all that is in no called function.

-- An op or a value in a frame, as one number.
CREATE MACRO _in_frame(frame, id) AS
(frame::BIGINT * 1099511627776 + id);

-- The frame of such a number.
CREATE MACRO _frame_of(node) AS
(node >> 40);

-- The id of the op or the value in such a number.
CREATE MACRO _id_of(node) AS
(node & 1099511627775);

-- The frames of some programs, from 1. Returns program_id, frame, outer_frame, call_ids (the calls that lead to it,
-- outermost first), op_type and function_id (its function's name and block), and block_ids (with those of its bodies).
CREATE MACRO _frames(program_ids) AS TABLE
-- Each function, with the op type that calls it and its block.
WITH RECURSIVE _functions AS MATERIALIZED (
    SELECT program_id, name[10:] AS op_type, block_id AS function_id
    FROM main.program_properties
    INNER JOIN main.blocks USING (program_id)
    WHERE _chosen(program_id, program_ids) AND name LIKE 'function:%' AND blocks.position::VARCHAR = value
),

-- Each block of a function or of its bodies, which follow the function's own.
_owners AS MATERIALIZED (
    SELECT blocks.block_id, function_id
    FROM main.blocks
    ASOF INNER JOIN _functions ON blocks.program_id = _functions.program_id AND blocks.block_id >= function_id
),

-- Each call, with the function that it calls and the one that it is in, if any.
_call_ops AS MATERIALIZED (
    SELECT program_id, op_id, op_type, _functions.function_id, _owners.function_id AS caller_id
    FROM main.ops
    INNER JOIN _functions USING (program_id, op_type)
    LEFT JOIN _owners USING (block_id)
    WHERE _chosen(program_id, program_ids) AND category = 'call'
),

-- Each way to a call. A function that calls itself is not entered again. total counts the program's ways so far.
_ways (program_id, call_ids, function_ids, op_type, total) AS (
    SELECT program_id, [op_id], [function_id], op_type, 0::BIGINT
    FROM _call_ops
    WHERE caller_id IS NULL OR caller_id NOT IN (SELECT function_id FROM _call_ops)
    UNION ALL
    SELECT
        _ways.program_id,
        list_append(call_ids, op_id),
        list_append(function_ids, function_id),
        _call_ops.op_type,
        total + count(*) OVER (PARTITION BY _ways.program_id)
    FROM _ways
    INNER JOIN _call_ops ON function_ids[-1] = caller_id AND function_id NOT IN function_ids
    WHERE total <= 100000 OR error(format(
        'Program {} has over 100,000 calls within calls, too many to match. Leave it out of program_ids.',
        _ways.program_id
    ))
),

-- Those ways, numbered.
_numbered AS MATERIALIZED (
    SELECT
        row_number() OVER (ORDER BY call_ids) AS frame,
        program_id, call_ids, op_type, function_ids[-1] AS function_id
    FROM _ways
)

SELECT own.*, coalesce(around.frame, 0) AS outer_frame, block_ids
FROM _numbered AS own
LEFT JOIN _numbered AS around ON array_pop_back(own.call_ids) = around.call_ids
INNER JOIN (SELECT function_id, list(block_id) AS block_ids FROM _owners GROUP BY function_id) AS owned
    ON own.function_id = owned.function_id;

-- Each value that a call hands into or out of its frame: value_node is source_node again, by way of op_node, the call.
CREATE MACRO _frame_crossings(frames) AS TABLE
SELECT
    _in_frame(frame, argument.value_id) AS value_node,
    _in_frame(outer_frame, uses.value_id) AS source_node,
    _in_frame(outer_frame, uses.op_id) AS op_node
FROM query_table(frames)
INNER JOIN main.uses ON call_ids[-1] = uses.op_id
INNER JOIN main.ssa_values AS argument ON function_id = argument.block_id AND uses.position = argument.position
WHERE argument.origin = 'argument'
UNION ALL
SELECT _in_frame(outer_frame, result.value_id), _in_frame(frame, returned.value_id), NULL
FROM query_table(frames) AS called
INNER JOIN main.ssa_values AS result ON call_ids[-1] = result.op_id
INNER JOIN main.program_properties AS stated
    ON called.program_id = stated.program_id AND stated.name = concat('returns:', op_type, ':', result.position)
INNER JOIN main.ssa_values AS returned
    ON function_id = returned.block_id AND stated.value = concat(returned.name, '#', returned.version);
