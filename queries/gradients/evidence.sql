-- What a file's own backward pass shows of each parameter. It outranks the prediction, since Paddle's rewrites change
-- a program's ops and flags after that pass is built.

-- The parameters whose gradient a saved backward pass computes, and an optimizer applies.
CREATE MACRO _optimized_parameters(program_ids) AS TABLE
SELECT DISTINCT program_id, value_id, parameter
FROM _parameter_updates(program_ids)
SEMI JOIN _backward_spans(program_ids) USING (program_id);

-- Whether the saved backward pass computes the gradient of each parameter, in the programs that have a seed_id in
-- `roots` (see _gradient_roots). A parameter of which the file shows nothing has no row.
CREATE MACRO _saved_gradients(program_ids, roots) AS TABLE
-- The programs with a saved backward pass, with its first op and whether its gradients go by name.
WITH passes AS MATERIALIZED (
    SELECT DISTINCT program_id, seed_id, sums_gradients_by_name AS has_names
    FROM query_table(roots)
    INNER JOIN main.programs USING (program_id)
    INNER JOIN main.dialects ON programs.format = dialects.dialect
    WHERE seed_id IS NOT NULL
),

-- All that is written from the seed on.
results AS MATERIALIZED (
    SELECT made.*, passes.has_names
    FROM _values_in(program_ids) AS made
    INNER JOIN passes USING (program_id)
    ANTI JOIN _abandoned_blocks(program_ids) USING (block_id)
    WHERE made.op_id >= passes.seed_id
),

-- The names of the variables that have a first-order gradient among those results.
named_after_weights AS (
    SELECT DISTINCT program_id, _weight_name(name) AS name
    FROM results
    WHERE has_names AND contains(name, '@GRAD') AND NOT regexp_matches(name, '@GRAD.*@GRAD')
),

-- Each piece of evidence on whether a parameter gets a gradient: an update, a name or a result slot.
signs AS (
    SELECT value_id, TRUE AS has_gradient FROM _optimized_parameters(program_ids) SEMI JOIN passes USING (program_id)
    UNION ALL
    SELECT parameters.value_id, named.name IS NOT NULL
    FROM main.parameters
    INNER JOIN passes USING (program_id)
    LEFT JOIN named_after_weights AS named
        ON parameters.program_id = named.program_id AND _weight_name(parameters.name) = named.name
    WHERE passes.has_names
    UNION ALL
    -- Without names, a gradient op that reads the parameter as `y` has a result `y_grad`, which may be left empty.
    SELECT parameters.value_id, results.kind <> 'none'
    FROM main.parameters
    INNER JOIN _uses_in(program_ids) AS uses USING (value_id)
    INNER JOIN results ON _keyed(uses.op_id, uses.slot || '_grad') = _keyed(results.op_id, results.slot)
    WHERE NOT results.has_names
)

SELECT value_id, bool_or(has_gradient) AS has_gradient FROM signs GROUP BY value_id;
