-- The search for a pattern. A node is an op or a value in a frame: see frames.sql.

-- Whether an op only hands on its first operand.
CREATE MACRO _is_copy(kind) AS
kind IN ('assign', 'share_data');

-- Each read of a value, with the op that reads it. That is NULL for an output, and for what a body hands on. A list is
-- read by the readers of its tensors, and a function's results by those of the call's.
CREATE MACRO _value_readers(program_ids) AS TABLE
-- The ops that pack, unpack or call.
WITH _handing AS MATERIALIZED (
    SELECT op_id, category
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND category IN ('pack', 'unpack', 'call')
)

SELECT op_id, value_id
FROM _uses_in(program_ids)
WHERE op_id NOT IN (SELECT op_id FROM _handing WHERE category <> 'call')
UNION ALL
SELECT op_id, packed.value_id
FROM _uses_in(program_ids) AS list_uses
INNER JOIN _internal._packed AS packed ON list_uses.value_id = packed.vector_id
ANTI JOIN _handing USING (op_id)
UNION ALL
SELECT op_id, value_id FROM main.implicit_uses ANTI JOIN _handing USING (op_id) WHERE _chosen(program_id, program_ids)
UNION ALL
SELECT NULL, value_id FROM main.outputs WHERE _chosen(program_id, program_ids)
UNION ALL
SELECT NULL, source_id FROM main.flows WHERE _chosen(program_id, program_ids) AND kind IN ('enter', 'yield');

-- Every place where ops form a small graph, in any format. The patterns guide has the whole notation.
--
-- pattern: a line for each op, as `name = kind(operand, role: operand through kinds, argument = value)`. An operand is
-- the name of an earlier line, or any other name for one value that comes from outside.
-- program_ids: a list of ids. Optional; all programs by default.
-- Returns program_id, op_ids (one for each line), ops (a map from a line's name to its op_id), inputs (a map from each
-- other name to its value_id), call_ids (for each op, the calls of local functions that lead to it), is_exclusive
-- (nothing else reads what passes between the ops), and the layer and source of the first op.
--
-- Example:
--   FROM matches('conv = conv2d(image, groups = 1); norm = batch_norm(x: conv); relu(norm)');
CREATE MACRO matches(pattern, program_ids := 'all') AS TABLE
-- The lines of the pattern.
WITH RECURSIVE _steps AS MATERIALIZED (
    FROM _pattern_steps(pattern)
),

-- Their operands and conditions.
_items AS MATERIALIZED (
    FROM _pattern_items('_steps')
),

-- The kinds that each step may have, and that each operand may pass.
_kinds AS MATERIALIZED (
    FROM _pattern_kinds('_steps', '_items')
),

-- The order of the search, in one row.
_plan AS MATERIALIZED (
    FROM _pattern_plan('_steps', '_items') WHERE NOT EXISTS (FROM _unknown_slots('_items', '_kinds'))
),

-- The calls of local functions.
_called AS MATERIALIZED (
    FROM _frames(program_ids)
),

-- The chosen programs that have some op for every step.
_hopeful AS MATERIALIZED (
    SELECT program_id
    FROM (SELECT DISTINCT program_id, kind FROM main.ops WHERE _chosen(program_id, program_ids)) AS present
    INNER JOIN _kinds USING (kind)
    WHERE item IS NULL
    GROUP BY program_id
    HAVING count(DISTINCT step) = (SELECT count(*) FROM _steps)
),

-- Their ops that may be matched or looked through, once for each frame.
_nodes AS MATERIALIZED (
    SELECT op_id, coalesce(frame, 0) AS frame, kind, category
    FROM main.ops
    SEMI JOIN _hopeful USING (program_id)
    LEFT JOIN (SELECT frame, unnest(block_ids) AS block_id FROM _called) AS placed USING (block_id)
    WHERE
        _chosen(program_id, program_ids)
        AND (kind IN (SELECT kind FROM _kinds) OR _is_copy(kind) OR category IN ('pack', 'unpack'))
),

-- Each step, with each op of its kinds.
_fitting AS MATERIALIZED (
    SELECT step, _in_frame(frame, op_id) AS op_node FROM _nodes INNER JOIN _kinds USING (kind) WHERE item IS NULL
),

-- The operands of the nodes, with a row for each tensor of a list. `operand` tells those of one op apart.
_operands AS MATERIALIZED (
    SELECT
        _in_frame(frame, op_id) AS op_node,
        _in_frame(frame, coalesce(packed.value_id, roles.value_id)) AS value_node,
        _in_frame(roles.position, coalesce(packed.position, 0)) AS operand,
        packed.value_id IS NULL AS is_whole,
        role,
        kind
    FROM _nodes
    INNER JOIN _internal._roles AS roles USING (op_id)
    LEFT JOIN _internal._packed AS packed ON roles.value_id = packed.vector_id
    WHERE _chosen(roles.program_id, program_ids)
),

-- The results of the nodes. What is taken out of a list is a result of the op that made it.
_results AS MATERIALIZED (
    SELECT _in_frame(frame, op_id) AS op_node, _in_frame(frame, value_id) AS value_node
    FROM _nodes
    INNER JOIN (
        SELECT op_id, value_id FROM _values_in(program_ids)
        UNION ALL
        SELECT op_id, value_id FROM _internal._unpacked
    ) AS made USING (op_id)
),

-- Each value that stands for an earlier one, and the op between them. item is the operand for which that holds, or NULL
-- if it holds for all: a copy, an alias, and what goes in or out of a function.
_hops AS MATERIALIZED (
    SELECT NULL::BIGINT AS item, _results.value_node, _operands.value_node AS source_node, op_node
    FROM _operands
    INNER JOIN _results USING (op_node)
    WHERE _is_copy(kind) AND coalesce(role, 'x') = 'x'
    UNION ALL
    SELECT NULL, _in_frame(_frame_of(value_node), flows.value_id), value_node, NULL
    FROM main.flows
    INNER JOIN _results ON flows.source_id = _id_of(value_node)
    WHERE _chosen(program_id, program_ids) AND kind = 'alias'
    UNION ALL
    SELECT NULL, value_node, source_node, op_node FROM _frame_crossings('_called')
    UNION ALL
    SELECT item, _results.value_node, _operands.value_node, op_node
    FROM _operands
    INNER JOIN _kinds USING (kind)
    INNER JOIN _results USING (op_node)
    WHERE item IS NOT NULL
),

-- Each item, with each operand of a fitting op that it may be about.
_reads AS MATERIALIZED (
    SELECT item, op_node, operand, value_node
    FROM _operands
    INNER JOIN (
        SELECT _items.item, kind, coalesce(role, argument) AS wanted_role, argument
        FROM _items
        INNER JOIN _kinds USING (step)
        WHERE _kinds.item IS NULL
    ) AS wanted USING (kind)
    WHERE (wanted_role IS NULL OR wanted_role = role) AND (argument IS NULL OR is_whole)
),

-- Those reads again, for each earlier value that theirs stands for.
_earlier (item, op_node, operand, value_node) AS (
    SELECT _reads.item, _reads.op_node, operand, source_node
    FROM _reads
    INNER JOIN _hops USING (value_node)
    WHERE coalesce(_hops.item, _reads.item) = _reads.item
    UNION
    SELECT _earlier.item, _earlier.op_node, operand, source_node
    FROM _earlier
    INNER JOIN _hops USING (value_node)
    WHERE coalesce(_hops.item, _earlier.item) = _earlier.item
),

-- Both.
_sources AS NOT MATERIALIZED (
    FROM _reads UNION ALL FROM _earlier
),

-- Each step, with each op of its kinds that meets its conditions. Without any, DuckDB drops the second branch unread.
_candidates AS MATERIALIZED (
    SELECT step, op_node FROM _fitting WHERE step NOT IN (SELECT step FROM _items WHERE argument IS NOT NULL)
    UNION ALL
    SELECT step, op_node
    FROM _meeting_conditions(pattern, program_ids, '_items', '_fitting', '_sources', '_called')
    WHERE len(_pattern_arguments(pattern)) > 0
),

-- The moves of the plan, from 1.
_moves AS MATERIALIZED (
    SELECT move, item, is_backward, from_place, same_place, step, source_step
    FROM (SELECT unnest(moves, recursive := TRUE), generate_subscripts(moves, 1) AS move FROM _plan) AS listed
    INNER JOIN _items USING (item)
),

-- The results of the candidates for each step.
_offered AS MATERIALIZED (
    SELECT step AS source_step, op_node AS source_node, value_node FROM _candidates INNER JOIN _results USING (op_node)
),

-- For each move, the values that a candidate may read by its item.
_taken AS MATERIALIZED (
    SELECT move, is_backward, source_step, op_node AS reader_node, operand, value_node
    FROM _sources
    INNER JOIN _moves USING (item)
    SEMI JOIN _candidates USING (step, op_node)
),

-- Each way to make each move. An end is an op, or for an input of the pattern a value.
_links AS MATERIALIZED (
    SELECT
        move,
        if(is_backward, reader_node, source_node) AS from_node,
        if(is_backward, source_node, reader_node) AS to_node,
        reader_node::HUGEINT * 18446744073709551616 + operand AS read
    FROM (
        SELECT move, is_backward, reader_node, operand, source_node
        FROM _taken
        INNER JOIN _offered USING (source_step, value_node)
        UNION ALL
        SELECT move, is_backward, reader_node, operand, value_node FROM _taken WHERE source_step IS NULL
    ) AS ends
),

-- Each partial match, before each move: what it has found, and the reads that it has used up.
_partial (move, nodes, reads) AS (
    SELECT 1::BIGINT, [op_node], []::HUGEINT[] FROM _candidates WHERE step = (SELECT max(step) FROM _steps)
    UNION ALL
    SELECT _links.move + 1, list_append(nodes, to_node), list_append(reads, read)
    FROM (SELECT *, nodes[from_place] AS from_node FROM _partial INNER JOIN _moves USING (move)) AS ready
    INNER JOIN _links USING (move, from_node)
    WHERE coalesce(nodes[same_place], to_node) = to_node AND read NOT IN reads
),

-- Where the op of each step and the value of each input are among what was found, in one row.
_places AS MATERIALIZED (
    SELECT
        len(found) AS entries,
        [list_position(found, step::VARCHAR) FOR step IN range(1, len(names) + 1)] AS op_places,
        names,
        list_sort(list_distinct([name FOR name IN found IF regexp_full_match(name, '[A-Za-z_]\w*')])) AS input_names,
        [list_position(found, name) FOR name IN input_names] AS input_places
    FROM _plan
    CROSS JOIN (SELECT list(name ORDER BY step) AS names FROM _steps) AS named
),

-- The matches: a different op for each step. Of the values that an input may be, the earliest stands for all.
_found AS MATERIALIZED (
    SELECT row_number() OVER () AS match, op_nodes, min(input_nodes) AS input_nodes
    FROM (
        SELECT list_select(nodes, op_places) AS op_nodes, list_select(nodes, input_places) AS input_nodes
        FROM _partial
        INNER JOIN _places ON move = entries
    ) AS complete
    WHERE list_unique(op_nodes) = len(op_nodes)
    GROUP BY op_nodes
),

-- Each matched op that others of its match read, with those readers, and the items by which they do.
_inner AS MATERIALIZED (
    SELECT match, op_nodes[source_step] AS op_node, list_select(op_nodes, steps) AS readers, items
    FROM _found
    CROSS JOIN (
        SELECT source_step, list(step) AS steps, list(item) AS items FROM _items WHERE source_step > 0 GROUP BY ALL
    ) AS read_steps
),

-- The results of those ops, and the values that stand for them on the way to their readers.
_between (match, readers, items, value_node) AS (
    SELECT match, readers, items, value_node FROM _inner INNER JOIN _results USING (op_node)
    UNION
    SELECT match, readers, items, _hops.value_node
    FROM _between
    INNER JOIN _hops ON _between.value_node = source_node
    WHERE (item IS NULL OR item IN items) AND (op_node IS NULL OR op_node NOT IN readers)
),

-- The matches in which something else reads such a value. An op that was looked through is no reader.
_shared AS (
    SELECT DISTINCT match
    FROM _between
    INNER JOIN _value_readers(program_ids) AS reading ON _id_of(value_node) = value_id
    ANTI JOIN _hops
        ON
            _in_frame(_frame_of(_between.value_node), reading.op_id) = _hops.op_node
            AND _between.value_node = _hops.source_node AND (item IS NULL OR item IN items)
    WHERE reading.op_id IS NULL OR _in_frame(_frame_of(_between.value_node), reading.op_id) NOT IN readers
),

-- For the matches that enter a function, the calls that lead to each op.
_entered AS (
    SELECT match, list(coalesce(call_ids, []) ORDER BY step) AS call_ids
    FROM (
        SELECT match, _frame_of(unnest(op_nodes)) AS frame, generate_subscripts(op_nodes, 1) AS step
        FROM _found
        WHERE _frame_of(list_max(op_nodes)) > 0
    ) AS placed
    LEFT JOIN _called USING (frame)
    GROUP BY match
)

SELECT
    program_id,
    [_id_of(node) FOR node IN op_nodes] AS op_ids,
    map_from_entries([entry FOR entry IN list_zip(names, op_ids) IF entry[1] IS NOT NULL]) AS ops,
    map(input_names, [_id_of(node) FOR node IN input_nodes]) AS inputs,
    coalesce(call_ids, [[]::BIGINT[] FOR node IN op_nodes]) AS call_ids,
    _shared.match IS NULL AS is_exclusive,
    layer,
    source
FROM _found
CROSS JOIN _places
INNER JOIN main.ops AS first_op ON _id_of(op_nodes[1]) = first_op.op_id
LEFT JOIN _shared ON _found.match = _shared.match
LEFT JOIN _entered ON _found.match = _entered.match
WHERE _chosen(program_id, program_ids)
ORDER BY program_id, op_ids, op_nodes;
