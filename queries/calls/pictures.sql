-- Statements of pictures, notebook cards and the page. Python runs them by name, with `library.query`.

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

-- name: programs
-- What the page says of each program. A family goes by the name of its first member, if it has others.
-- Each program, with the name of its family.
WITH families AS (
    SELECT program_id, if(count(*) OVER own > 1, arg_min(name, program_id) OVER own, '') AS family
    FROM families_of($ids)
    INNER JOIN main.programs USING (program_id)
    WINDOW own AS (PARTITION BY family_id)
),

-- Each program, with the number of elements in its parameters.
sizes AS (
    SELECT program_id, _whole_sum(elements) AS parameters FROM loaded_tensors_of($ids) WHERE is_parameter GROUP BY ALL
),

-- Each program, with its number of ops.
counts AS (
    SELECT program_id, count(*) AS ops FROM main.ops WHERE _chosen(program_id, $ids) GROUP BY ALL
)

SELECT
    program_id, name, concat_ws(' ', format, version), coalesce(ops, 0), coalesce(macs_formula, ''), parameters,
    coalesce(family, '')
FROM main.programs
LEFT JOIN counts USING (program_id)
LEFT JOIN main.inferences USING (program_id)
LEFT JOIN sizes USING (program_id)
LEFT JOIN families USING (program_id)
WHERE _chosen(program_id, $ids);

-- name: graphs
-- The graph of each of some files, as the JSON that the page's data.js unpacks. A node names what it reads by
-- how far back that is, which compresses well.
-- The edges of the sketches.
WITH _wires AS MATERIALIZED (
    FROM _sketch_edges($ids)
),

-- Their nodes, numbered in order within each program.
numbered AS MATERIALIZED (
    SELECT *, row_number() OVER (PARTITION BY program_id ORDER BY place, node_id > 0, abs(node_id)) AS number
    FROM _sketch_nodes($ids, '_wires')
),

-- Each node that reads others, with how many nodes back each of those is.
reads AS (
    SELECT reader.node_id, list(reader.number - source.number ORDER BY position, source.number) AS steps_back
    FROM _wires
    INNER JOIN numbered AS reader USING (node_id)
    INNER JOIN numbered AS source ON source_id = source.node_id
    GROUP BY reader.node_id
),

-- The files to draw, each with its program.
chosen AS (
    SELECT unnest($ids::INTEGER[]) AS program_id, unnest($paths::VARCHAR[]) AS path
),

-- Each scanned weight of each file, with its facts as pairs of a label and a text.
scanned AS (
    SELECT
        path,
        value_id,
        [
            ['Size', _bytes_text(bytes)],
            ['Range', coalesce(format('{:.4g} to {:.4g}', minimum, maximum), 'unknown')],
            ['Zeros', coalesce(zero_count::VARCHAR, 'unknown')],
            ['Not finite', coalesce((nan_count + infinity_count)::VARCHAR, 'unknown')]
        ] AS facts
    FROM chosen
    INNER JOIN main.weights USING (path)
    INNER JOIN main.parameters USING (program_id, name)
),

-- The parameters that get no gradient, each with the op where it is lost.
lost AS (
    SELECT value_id, op_id AS lost_at FROM parameter_gradients_of($training) WHERE NOT gets_gradient
)

SELECT
    node.program_id,
    chosen.path,
    to_json(
        list(
            json_array(
                node.role,
                title,
                concat_ws(' ', node.dtype, _shape_text(node.shape)),
                node.value,
                node.op_id,
                node.value_id,
                dead.op_id IS NOT NULL,
                blocks.position = 0,
                lost_at,
                coalesce(own.facts, []) || coalesce(scanned.facts, []),
                coalesce(steps_back, [])
            )
            ORDER BY number
        )
    )::VARCHAR
FROM numbered AS node
INNER JOIN chosen USING (program_id)
INNER JOIN main.blocks USING (program_id, block_id)
LEFT JOIN reads USING (node_id)
LEFT JOIN _op_facts($ids) AS own ON node.op_id = own.op_id
LEFT JOIN dead_ops_of($ids) AS dead ON node.op_id = dead.op_id
LEFT JOIN scanned ON chosen.path = scanned.path AND node.value_id = scanned.value_id AND node.role = 'parameter'
LEFT JOIN lost ON node.value_id = lost.value_id AND node.role = 'parameter'
GROUP BY node.program_id, chosen.path;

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

-- name: program_hashes
SELECT program_id, sha256 FROM main.programs;
