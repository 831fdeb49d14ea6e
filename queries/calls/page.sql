-- Statements of the web pages. Python runs them by name, with `library.query`.

-- name: program_hashes
SELECT program_id, sha256 FROM main.programs;

-- name: programs
-- What the page says of each program. A family goes by the name of its first member, if it has others.
-- Each program, with the name of its family.
WITH families AS (
    SELECT program_id, if(count(*) OVER own > 1, arg_min(name, program_id) OVER own, '') AS family
    FROM families_of($ids)
    INNER JOIN main.programs USING (program_id)
    WINDOW own AS (PARTITION BY family_id)
),

-- Each program, with its number of ops.
counts AS (
    SELECT program_id, count(*) AS ops FROM main.ops WHERE _chosen(program_id, $ids) GROUP BY ALL
)

SELECT
    program_id,
    name,
    concat_ws(' ', format, version) AS format,
    coalesce(ops, 0) AS ops,
    CASE
        WHEN uncounted_ops > 0 THEN nullif(formula, '0')
        WHEN macs IS NOT NULL OR try_cast(formula AS BIGINT) IS NULL THEN formula
    END AS macs,
    (uncounted_ops > 0) IS TRUE AS has_uncounted_ops,
    if(sizes.program_id IS NULL, 0, elements) AS parameters,
    coalesce(family, '') AS family
FROM main.programs
LEFT JOIN counts USING (program_id)
LEFT JOIN _total_macs($ids) USING (program_id)
LEFT JOIN _parameter_totals($ids) AS sizes USING (program_id)
LEFT JOIN families USING (program_id)
WHERE _chosen(program_id, $ids);

-- name: versions
-- Each of some files whose model has several versions, with the last hundred of those.
SELECT own.path, list((past.version, past.parameters, past.errors, past.warnings) ORDER BY past.position)[-100:]
FROM _internal._placed_versions AS own
INNER JOIN main.history AS past USING (model)
WHERE own.is_current AND own.path IN (SELECT unnest($paths::VARCHAR[]))
GROUP BY own.path
HAVING count(*) > 1;

-- name: lost_parameters
-- The first parameter whose gradient is lost at each op, and each parameter that loses it nowhere.
SELECT op_id, if(op_id IS NULL, value_id, NULL) AS value_id, min(parameter)
FROM parameter_gradients_of($ids)
WHERE gets_gradient IS NOT TRUE OR caveat IS NOT NULL
GROUP BY ALL;

-- name: graphs
-- The graph of each of some files, as the JSON that the page's graph.js unpacks. A node names what it reads by
-- how far back that is, which compresses well.
-- What the nodes of the sketches read.
WITH _wires AS MATERIALIZED (
    FROM _sketch_reads($ids)
),

-- Their nodes, numbered in order within each program.
numbered AS MATERIALIZED (
    SELECT *, row_number() OVER (PARTITION BY program_id ORDER BY place, node_id > 0, abs(node_id)) AS number
    FROM _sketch_nodes($ids, '_wires')
),

-- Those reads with their roles. A function's argument reads what each call passes to it.
all_reads AS (
    SELECT _wires.*, coalesce(nullif(slot, ''), if(way = 'operand', position::VARCHAR, NULL), '') AS role
    FROM _wires
    LEFT JOIN (SELECT op_id AS node_id, position, slot FROM _uses_in($ids)) AS slots USING (node_id, position)
    UNION ALL BY NAME
    SELECT passed.* REPLACE (-argument_id AS node_id, call_id AS position), 'from a call' AS role
    FROM _call_arguments($ids) AS arguments
    INNER JOIN _wires AS passed ON arguments.call_id = passed.node_id AND arguments.position = passed.position
),

-- Each node that reads others, with each read: how many nodes back its source is, and its role. If it takes another
-- result than the source's main one, that follows.
reads AS (
    SELECT
        reader.node_id,
        list(
            if(
                taken.value_id = source.value_id,
                json_array(reader.number - source.number, taken.role),
                json_array(
                    reader.number - source.number, taken.role, taken.value,
                    concat_ws(' ', taken.dtype, _shape_text(taken.shape))
                )
            )
            ORDER BY position, source.number, taken.value_id
        ) AS operands
    FROM all_reads AS taken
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
                coalesce(operands, [])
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

-- name: program_of_run
SELECT program_id, path, model FROM main.runs WHERE run = $run AND program_id IS NOT NULL ORDER BY path LIMIT 1;

-- name: stated_values
-- The weights and the constants of a program.
SELECT value_id FROM main.parameters WHERE program_id = $program
UNION
SELECT value_id FROM _values_in([$program]) INNER JOIN main.ops USING (program_id, op_id) WHERE category = 'constant';

-- name: latest_run
SELECT run FROM main.runs WHERE program_id = $program ORDER BY ran_at DESC LIMIT 1;

-- name: compared_programs
-- The old and the new program of a comparison, each with its file or name.
SELECT old_program.program_id, old, new_program.program_id, new
FROM main.comparisons
INNER JOIN main.programs AS old_program ON old_sha256 = old_program.sha256
INNER JOIN main.programs AS new_program ON new_sha256 = new_program.sha256
WHERE run = $run;

-- name: compared_tensors
SELECT * FROM main.compared_tensors WHERE run = $run ORDER BY position;

-- name: spread
-- A shortest way from a tensor to an output through tensors that are not finite, or as far as those go.
-- Each value with each source, where both may hold a NaN or an infinity.
WITH RECURSIVE steps AS MATERIALIZED ( -- noqa: PRS
    SELECT value_id, source_id
    FROM _number_sources([$program])
    LEFT JOIN (FROM _observed([$program]) WHERE run = $run AND event IS NULL) AS seen USING (value_id)
    WHERE coalesce(nan_count + inf_count > 0, is_passing)
),

-- Each value that it reaches, with the one before it.
reached (value_id, before_id, distance) USING KEY (value_id) AS (
    SELECT $origin::BIGINT, NULL::BIGINT, 0
    UNION
    SELECT steps.value_id, min(source_id), min(distance) + 1
    FROM reached
    INNER JOIN steps ON reached.value_id = steps.source_id
    WHERE steps.value_id NOT IN (SELECT value_id FROM recurring.reached)
    GROUP BY steps.value_id
),

-- The way back from the end.
way AS (
    (
        FROM reached
        ORDER BY value_id IN (SELECT value_id FROM main.outputs WHERE program_id = $program) DESC, distance DESC, 1
        LIMIT 1
    )
    UNION ALL
    SELECT reached.* FROM way INNER JOIN reached ON way.before_id = reached.value_id
)

SELECT value_id FROM way ORDER BY distance;
