-- The parameters that training could change, or that are frozen. Optimizer state and buffers are left out where
-- the file tells them apart.
CREATE MACRO _gradient_candidates(program_ids) AS TABLE
-- The programs whose files tell parameters from other state.
WITH telling AS (
    SELECT DISTINCT program_id FROM main.parameters WHERE _chosen(program_id, program_ids) AND is_parameter
),

-- The running means and variances of the norms in training programs. Quantization clears their flags.
statistics AS (
    SELECT DISTINCT uses.value_id
    FROM main.ops
    SEMI JOIN _backward_spans(program_ids) USING (program_id)
    INNER JOIN _uses_in(program_ids) AS uses USING (op_id)
    INNER JOIN main.op_slots AS slots USING (dialect, op_type)
    WHERE
        _chosen(ops.program_id, program_ids) AND ops.family = 'normalization'
        AND slots.direction = 'input' AND slots.name = uses.slot AND slots.role IN ('mean', 'variance')
)

SELECT
    parameters.program_id,
    value_id,
    parameters.name,
    parameters.structured_name,
    _node(origin, op_id, value_id) AS node_id,
    -- LookAhead sets the flags of the weights that it trains.
    optimized.parameter IS NULL AND coalesce(stop_gradient, NOT trainable) AS is_flagged,
    statistics.value_id IS NOT NULL OR coalesce(is_flagged, NOT regexp_matches(dtype, 'float|complex'), FALSE)
        AS is_frozen
FROM main.parameters
INNER JOIN main.ssa_values USING (value_id)
LEFT JOIN _optimized_parameters(program_ids) AS optimized USING (value_id)
LEFT JOIN statistics USING (value_id)
ANTI JOIN _update_state(program_ids) USING (value_id)
WHERE
    _chosen(parameters.program_id, program_ids)
    AND _chosen(ssa_values.program_id, program_ids)
    AND (trainable OR coalesce(is_parameter, parameters.program_id NOT IN (SELECT program_id FROM telling)));

-- Each parameter's verdict, with the op to blame. parameter_gradients_of puts it into words.
CREATE MACRO _gradient_verdicts(program_ids, targets, sources, no_gradient) AS TABLE
-- The values that the backward pass starts from.
WITH _roots AS MATERIALIZED (
    FROM _gradient_roots(program_ids, targets)
),

-- Every way by which a gradient could go.
_edges AS MATERIALIZED (
    FROM _gradient_edges(program_ids, '_roots', no_gradient)
),

-- The nodes that the gradient reaches, with its caveats.
_reach AS MATERIALIZED (
    FROM _gradient_reach(program_ids, '_edges')
),

-- The parameters to judge. If targets are named, only those of their programs.
parameters_asked AS MATERIALIZED (
    FROM _gradient_candidates(program_ids) WHERE _is_omitted(targets) OR program_id IN (SELECT program_id FROM _roots)
),

-- Those parameters, and each source that is no parameter but is judged like one.
weights AS MATERIALIZED (
    SELECT *, TRUE AS is_weight FROM parameters_asked
    UNION ALL
    SELECT
        program_id, value_id, coalesce(inputs.name, own.name), NULL, _node(origin, op_id, value_id), stop_gradient,
        stop_gradient IS TRUE, FALSE
    FROM _values_in(program_ids) AS own
    LEFT JOIN main.inputs USING (program_id, value_id)
    ANTI JOIN parameters_asked USING (value_id)
    WHERE NOT _is_omitted(sources) AND value_id IN (SELECT unnest(sources::BIGINT[]))
),

-- What stops the whole backward pass, as a cut. A pass that really ran is not second-guessed.
failures AS (
    SELECT program_id, min({ 'cause': cause, 'op_id': op_id, 'value_id': value_id }) AS failure
    FROM (
        SELECT program_id, 'raised' AS cause, op_id, NULL::BIGINT AS value_id
        FROM main.event_errors
        -- A pass also raises if its loss needs no gradient. The cause is then whatever cut the loss off.
        WHERE _chosen(program_id, program_ids) AND op_id NOT IN (FROM _passes_from_nothing(program_ids))
        UNION ALL
        SELECT program_id, 'spoiled', write_id, value_id
        FROM _spoiled_values(program_ids)
        WHERE
            op_id IN (SELECT node_id FROM _reach WHERE caveats < 4)
            AND program_id NOT IN (
                SELECT program_id FROM main.ops WHERE _chosen(program_id, program_ids) AND kind = 'backward'
            )
        UNION ALL
        SELECT _edges.program_id, 'ruleless', _edges.op_id, NULL
        FROM _edges
        INNER JOIN _values_in(program_ids) AS operand USING (value_id)
        INNER JOIN main.ops ON _edges.op_id = ops.op_id AND _chosen(ops.program_id, program_ids)
        INNER JOIN main.op_catalog AS known USING (dialect, op_type)
        WHERE
            link = 'no rule' AND stop IS NULL AND NOT operand.stop_gradient AND NOT known.decomposes
            AND _is_omitted(sources) AND node_id IN (SELECT node_id FROM _reach WHERE caveats < 16)
    )
    GROUP BY program_id
),

-- A row for each edge into an unfrozen weight and each set of caveats that arrives over it, or NULL for none.
arrivals AS (
    SELECT value_id, _with_caveat(_reach.caveats, _edges) AS caveats
    FROM _edges
    LEFT JOIN _reach USING (node_id)
    WHERE value_id IN (SELECT value_id FROM weights WHERE NOT is_frozen)
),

-- Each weight that has an edge, with whether a gradient reaches it, whether that is sure, and its caveat.
received AS (
    SELECT
        value_id,
        _gradient_certainty(if(caveats < 16, caveats, NULL)) AS is_certain,
        _gradient_caveat(if(caveats < 16, caveats, NULL)) AS caveat,
        bool_or(caveats < 16) AS is_reached
    FROM arrivals
    GROUP BY value_id
),

-- Each program that has a root, and whether a root lacks its stop_gradient flag.
starts AS (
    SELECT program_id, bool_or(stop_gradient IS NULL) AS lacks_flags
    FROM _roots
    INNER JOIN main.ssa_values USING (program_id, value_id)
    WHERE _chosen(program_id, program_ids)
    GROUP BY program_id
),

-- Each weight, with the verdict that the forward graph gives.
predictions AS (
    SELECT
        weights.*,
        failure,
        is_flagged IS NULL OR lacks_flags IS TRUE AS is_assumed,
        CASE
            WHEN is_frozen THEN if(is_weight, 'frozen', 'stopped')
            WHEN value_id IN (SELECT unnest(no_gradient::BIGINT[])) THEN 'not asked for'
            WHEN NOT _is_omitted(sources) AND value_id NOT IN (SELECT unnest(sources::BIGINT[])) THEN 'not asked for'
            WHEN program_id IN (
                SELECT program_id
                FROM main.programs
                INNER JOIN main.dialects ON format = dialect
                WHERE NOT has_gradient_rules
            ) THEN 'no rules'
            WHEN failure.cause = 'raised' OR (failure IS NOT NULL AND is_reached) THEN 'fails'
            WHEN starts.program_id IS NULL THEN 'no loss'
            WHEN received.value_id IS NULL THEN 'unused'
            WHEN is_reached IS NOT TRUE THEN 'none'
            WHEN is_certain IS NULL THEN 'unknown'
            ELSE coalesce(received.caveat, 'sound')
        END AS verdict
    FROM weights
    LEFT JOIN starts USING (program_id)
    LEFT JOIN failures USING (program_id)
    LEFT JOIN received USING (value_id)
),

-- Each weight, with its final verdict. The file's own backward pass answers, if it was built for this very question.
verdicts AS MATERIALIZED (
    SELECT
        predictions.* REPLACE (
            CASE
                WHEN NOT _is_omitted(sources) OR len(no_gradient::BIGINT[]) > 0 THEN verdict
                WHEN saved.has_gradient AND verdict IN ('none', 'unused', 'unknown', 'fails') THEN 'saved'
                WHEN NOT saved.has_gradient AND verdict NOT IN ('frozen', 'none', 'unused') THEN 'left out'
                ELSE verdict
            END AS verdict
        )
    FROM predictions
    LEFT JOIN _saved_gradients(program_ids, '_roots') AS saved USING (value_id)
),

-- The programs with a verdict that a cut has to explain.
_puzzles AS MATERIALIZED (
    SELECT DISTINCT program_id FROM verdicts WHERE verdict IN ('none', 'zero', 'overwritten', 'unknown', 'flat')
)

SELECT
    verdicts.* EXCLUDE (failure),
    CASE
        WHEN verdict = 'fails' THEN failure
        WHEN verdict = 'stopped' THEN { 'cause': 'flag', 'op_id': NULL, 'value_id': value_id }
        WHEN cuts.cut IS NOT NULL
            THEN { 'cause': cuts.cut.cause, 'op_id': cuts.cut.op_id, 'value_id': cuts.cut.value_id }
    END AS cut,
    value_id IN (SELECT value_id FROM _gradient_in_some_branches(program_ids, '_edges')) AS is_conditional
FROM verdicts
LEFT JOIN _gradient_cuts(program_ids, '_edges', '_reach', '_puzzles') AS cuts
    ON verdicts.node_id = cuts.node_id AND cuts.question = if(verdict IN ('zero', 'overwritten'), 'none', verdict);

-- Which parameters get a gradient, and why the others do not.
--
-- program_ids: a list of ids, or 'all'.
-- targets: the value_ids to differentiate. Only their programs are answered. By default, gradient_targets.
-- sources: the value_ids whose gradients are wanted. By default, all. One that is no parameter gets a row too.
-- no_gradient: value_ids to treat as if they had stop_gradient.
-- Returns program_id, parameter, gets_gradient (NULL if unknown), reason (NULL if it gets one), caveat (`some
-- branches`, `flat`, `zero` or `overwritten`, about one that it gets), detail (a sentence), op_id, op_type, layer and
-- source (where the gradient is lost), is_assumed (the file lacks flags), structured_name and value_id. For a trace
-- in which `backward` ran, also observed (`none`, `zero`, `not finite` or `nonzero`), gradient_norm and is_changed (by
-- an optimizer).
--
-- Example:
--   SELECT parameter, reason, source FROM parameter_gradients_of([1]) WHERE NOT gets_gradient;
CREATE MACRO parameter_gradients_of(program_ids, targets := NULL, sources := NULL, no_gradient := NULL) AS TABLE
-- Each parameter with its verdict, and whether there is an op to look for that explains it.
WITH verdicts AS MATERIALIZED (
    -- Most parameters are fine. They are kept out of the joins below, which may hold them in memory.
    SELECT *, cut IS NOT NULL OR verdict IN ('none', 'zero', 'overwritten') AS needs_blame
    FROM _gradient_verdicts(program_ids, targets, sources, no_gradient)
),

-- The values at which gradients are cut.
cut_values AS MATERIALIZED (
    SELECT value_id, op_id, block_id, origin, name
    FROM main.ssa_values
    WHERE
        _chosen(program_id, program_ids)
        AND (value_id IN (SELECT cut.value_id FROM verdicts WHERE cut IS NOT NULL)) IS TRUE
),

-- Those that are variables of a loop, each with its loop. A flag that such a variable has from before the loop is not
-- the doing of the op that writes it inside.
carried AS (
    SELECT cut_values.value_id, any_value(blocks.parent_op_id) AS loop_id
    FROM cut_values
    INNER JOIN main.flows ON cut_values.value_id = flows.source_id
    INNER JOIN main.ssa_values AS head ON flows.value_id = head.value_id AND cut_values.name = head.name
    INNER JOIN main.blocks ON head.block_id = blocks.block_id
    WHERE _chosen(flows.program_id, program_ids) AND _chosen(head.program_id, program_ids) AND flows.kind = 'repeat'
    GROUP BY cut_values.value_id
    UNION
    SELECT value_id, parent_op_id FROM cut_values INNER JOIN main.blocks USING (block_id) WHERE origin = 'argument'
),

-- Each value that is captured by a Python layer with no result that needs a gradient, with that layer and its first
-- input. Such a layer runs its ops without gradients. That is not the user's doing, but that it was given no input
-- which needs one is.
idle_layers AS (
    SELECT
        captured.value_id,
        min(captured.op_id) AS layer_id,
        arg_min(given.name, (captured.op_id, handed.position)) AS input_name
    FROM _uses_in(program_ids) AS captured
    INNER JOIN _uses_in(program_ids) AS handed USING (op_id)
    INNER JOIN _values_in(program_ids) AS given ON handed.value_id = given.value_id
    ANTI JOIN (SELECT op_id FROM _values_in(program_ids) WHERE NOT stop_gradient) AS tracked
        ON captured.op_id = tracked.op_id
    WHERE captured.slot = 'captured' AND handed.slot = 'inputs'
    GROUP BY captured.value_id
),

-- The verdicts that need explaining, each with the op to blame and the name of the value that is cut.
blamed AS MATERIALIZED (
    SELECT
        verdicts.*,
        layer_id IS NOT NULL AS is_in_idle_layer,
        coalesce(input_name, cut_values.name) AS cut_name,
        CASE
            WHEN is_in_idle_layer THEN layer_id
            WHEN cut.cause = 'flag' THEN coalesce(carried.loop_id, cut_values.op_id, cut.op_id)
            WHEN cut.cause IN ('excluded', 'integer') THEN coalesce(cut_values.op_id, cut.op_id)
            ELSE cut.op_id
        END AS op_id
    FROM verdicts
    LEFT JOIN cut_values ON verdicts.cut.value_id = cut_values.value_id
    LEFT JOIN carried ON verdicts.cut.value_id = carried.value_id
    LEFT JOIN idle_layers ON verdicts.value_id = idle_layers.value_id AND verdict = 'none'
    WHERE needs_blame
),

-- The ops that are blamed.
blamed_ops AS MATERIALIZED (
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND (op_id IN (SELECT op_id FROM blamed WHERE op_id IS NOT NULL)) IS TRUE
),

-- The attribute sets of the ops that ran under `no_grad`.
unrecorded AS (
    SELECT attribute_set_id
    FROM _internal._attribute_sets
    WHERE _chosen(program_id, program_ids) AND name = 'no_grad' AND value = 'true'
),

-- The attribute sets of the blamed Python layers, each with the name of the layer.
layer_names AS (
    SELECT attribute_set_id, trim(value, '"') AS layer_name
    FROM _internal._attribute_sets
    WHERE
        _chosen(program_id, program_ids) AND name = 'name'
        AND attribute_set_id IN (SELECT attribute_set_id FROM blamed_ops WHERE kind = 'pylayer')
),

-- Every verdict, with the place of its op and the cause that picks its words in _gradient_reasons.
located AS (
    SELECT
        blamed.*,
        ops.op_type,
        dialects.framework,
        ops.layer,
        ops.source,
        coalesce(replace(layer_name, 'RecomputeFunction', 'recompute'), ops.op_type, 'an op') AS doer,
        CASE
            WHEN is_in_idle_layer THEN 'idle layer'
            WHEN verdict = 'stopped' AND ops.op_id IS NULL THEN 'no wish'
            WHEN cut IS NULL THEN if(verdict IN ('none', 'zero', 'overwritten'), 'off path', verdict)
            WHEN cut.cause = 'off path' AND ops.kind IN ('numpy', 'item') THEN 'python'
            WHEN cut.cause <> 'flag' THEN cut.cause
            WHEN ops.category IN ('loop', 'branch') THEN ops.category
            WHEN ops.category = 'event' THEN 'no graph'
            WHEN unrecorded.attribute_set_id IS NOT NULL THEN 'no_grad'
            ELSE 'flag'
        END AS cause
    FROM blamed
    LEFT JOIN blamed_ops AS ops USING (op_id)
    LEFT JOIN main.dialects USING (dialect)
    LEFT JOIN unrecorded USING (attribute_set_id)
    LEFT JOIN layer_names USING (attribute_set_id)
    UNION ALL BY NAME
    SELECT *, 'an op' AS doer, verdict AS cause FROM verdicts WHERE NOT needs_blame
)

SELECT
    located.program_id,
    located.name AS parameter,
    CASE
        WHEN verdict NOT IN ('unknown', 'no loss', 'no rules')
            THEN verdict IN ('sound', 'saved', 'flat', 'zero', 'overwritten')
    END
        AS gets_gradient,
    CASE WHEN gets_gradient IS NOT TRUE THEN words.reason END AS reason,
    CASE
        WHEN verdict IN ('flat', 'zero', 'overwritten') THEN verdict
        WHEN verdict = 'sound' AND is_conditional THEN 'some branches'
    END AS caveat,
    nullif(
        concat(
            CASE caveat
                WHEN 'some branches' THEN 'For some outcomes of the conditions, no branch that runs uses it.'
                WHEN 'zero' THEN 'A branch or loop gives it a gradient of zeros. '
                WHEN 'overwritten' THEN 'It gets the gradient of a value that overwrote its own. '
            END,
            format(coalesce(own_words.sentence, words.sentence), doer, coalesce(cut_name, ''))
        ),
        ''
    ) AS detail,
    op_id,
    op_type,
    layer,
    source,
    is_assumed,
    structured_name,
    value_id,
    seen.observed,
    seen.gradient_norm,
    seen.is_changed
FROM located
LEFT JOIN _observed_in_all(program_ids) AS seen USING (value_id)
LEFT JOIN _internal._gradient_reasons AS words USING (cause)
LEFT JOIN _internal._framework_sentences AS own_words USING (framework, cause);

-- parameter_gradients_of for all programs, each from its own loss or outputs.
--
-- Example:
--   SELECT program_id, reason, count(*) FROM parameter_gradients WHERE NOT gets_gradient GROUP BY ALL;
CREATE VIEW parameter_gradients AS
FROM parameter_gradients_of('all');
