-- How many ops of each kind some programs have, in all blocks.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, kind, category, ops, op_types (the names that the file uses for that kind).
--
-- Example:
--   FROM op_usage_of([1]) ORDER BY ops DESC;
CREATE MACRO op_usage_of(program_ids) AS TABLE
-- The number of ops of each type in each program.
WITH by_type AS (
    SELECT program_id, kind, category, op_type, count(*) AS total
    FROM main.ops
    WHERE _chosen(program_id, program_ids)
    GROUP BY ALL
)

SELECT program_id, kind, min(category) AS category, sum(total)::BIGINT AS ops, list_sort(list(op_type)) AS op_types
FROM by_type
GROUP BY program_id, kind;

-- op_usage_of for all programs.
--
-- Example:
--   SELECT kind, count(*) AS programs, sum(ops) AS ops FROM op_usage GROUP BY kind ORDER BY programs DESC;
CREATE VIEW op_usage AS
SELECT program_id, kind, category, ops, op_types FROM op_usage_of('all');

-- The layer that the name of a parameter implies: conv2d_0 for conv2d_0.w_0, and conv1 for conv1_weights.
CREATE MACRO _parameter_stem(name) AS
regexp_replace(name, '(\.[^.]*|_(weights?|bias|scale|offset|mean|variance))$', '');

-- The size of the parameters of each layer, in some programs. A parameter counts once: for the layer in its key in
-- the state dict, or else that of the first op to read it, or else the one in its name (conv2d_0 for conv2d_0.w_0).
--
-- program_ids: a list of ids, or 'all'.
-- depth: how many levels of the layer path to keep. Optional; all by default.
-- Returns program_id, layer (a path; / for the model itself), parameters (how many tensors), elements and bytes
-- (NULL if a tensor's size is unknown), and unsized (how many such there are).
--
-- Example:
--   FROM layer_parameters_of([1], depth := 1) ORDER BY bytes DESC;
CREATE MACRO layer_parameters_of(program_ids, depth := NULL) AS TABLE
-- Each parameter that is read, with the layer of the first op that reads it.
WITH first_readers AS (
    SELECT value_id, arg_min_null(ops.layer, op_id) AS layer
    FROM main.uses
    INNER JOIN main.ops USING (program_id, op_id)
    SEMI JOIN main.parameters USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids)
    GROUP BY value_id
),

-- Each parameter, with its size and the path of its layer as a list.
placed AS (
    SELECT
        program_id,
        coalesce(
            array_pop_back(string_split(parameters.structured_name, '.')),
            string_split(trim(first_readers.layer, '/'), '/'),
            string_split(_parameter_stem(parameters.name), '.')
        ) AS levels,
        loaded.elements,
        loaded.bytes
    FROM main.parameters
    INNER JOIN loaded_tensors_of(program_ids) AS loaded USING (program_id, value_id)
    LEFT JOIN first_readers USING (value_id)
    WHERE _chosen(program_id, program_ids) AND loaded.is_parameter
)

SELECT
    program_id,
    concat('/', nullif(array_to_string(list_slice(levels, 1, coalesce(depth, -1)), '/'), '') || '/') AS layer,
    count(*) AS parameters,
    _whole_sum(elements) AS elements,
    _whole_sum(bytes) AS bytes,
    count(*) - count(bytes) AS unsized
FROM placed
GROUP BY program_id, layer;

-- layer_parameters_of for all programs, at full depth.
--
-- Example:
--   FROM layer_parameters ORDER BY bytes DESC LIMIT 5;
CREATE VIEW layer_parameters AS
SELECT program_id, layer, parameters, elements, bytes, unsized FROM layer_parameters_of('all');
