-- Statements of pictures and notebook cards. Python runs them by name, with `library.query`.

-- name: bodies
-- Each block but the root, with the block and the op around it, and its caption.
SELECT
    blocks.block_id, parent.block_id, parent.op_id,
    CASE
        WHEN parent.op_id IS NULL THEN 'block ' || blocks.position
        WHEN parent.category = 'branch' THEN if(blocks.body_index = 0, 'then', 'else')
        WHEN parent.category = 'loop' THEN 'loop body'
        ELSE 'body'
    END
FROM main.blocks
LEFT JOIN (FROM main.ops WHERE program_id = $program) AS parent ON blocks.parent_op_id = parent.op_id
WHERE blocks.program_id = $program AND blocks.position > 0
ORDER BY blocks.block_id;

-- name: ends
-- The inputs and outputs, as lines of text.
SELECT side, concat_ws(' ', name || ':', dtype, _shape_text(shape))
FROM main.interfaces
WHERE program_id = $program
ORDER BY position;

-- name: kinds
-- The kinds of op that compute, commonest first.
SELECT ops || ' ' || kind
FROM op_usage_of([$program])
WHERE category NOT IN ('input', 'output', 'parameter', 'constant')
ORDER BY ops DESC, kind;

-- name: top_level_places
-- Each op, with the position of the top-level op that it is or lies in.
SELECT node_id, position
FROM _unit_nodes([$program])
INNER JOIN main.ops ON op_id = unit_id
WHERE ops.program_id = $program;

-- name: programs_with_dimension_names
SELECT DISTINCT program_id FROM main.dimension_names WHERE program_id = $id;

-- name: op_count
SELECT count(*) FROM main.ops WHERE program_id = $id;

-- name: op_facts
FROM _op_facts($1);

-- name: sketch
FROM _sketch($1);

-- name: program_card
SELECT version, ops, blocks, parameters, parameter_bytes FROM main.program_summary WHERE program_id = $program;
