-- The events of some traced steps, in order: backward passes, optimizer steps and clearings of gradients.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, event_id (its op), kind (`backward`, `grad`, `optimizer_step` or `clear_grad`), loss_ids,
-- frees_graph, creates_graph, error (what the framework raised) and source.
--
-- Example:
--   SELECT kind, error, source FROM step_events_of([1]) ORDER BY event_id;
CREATE MACRO step_events_of(program_ids) AS TABLE
-- The ops that stand for events.
WITH happened AS MATERIALIZED (
    SELECT program_id, op_id, kind, attribute_set_id, source
    FROM main.ops
    WHERE _chosen(program_id, program_ids) AND category = 'event'
),

-- Each backward pass, with the losses that it starts from.
losses AS (
    SELECT op_id, list(value_id ORDER BY position) AS loss_ids
    FROM _uses_in(program_ids)
    SEMI JOIN happened USING (op_id)
    WHERE slot = 'losses'
    GROUP BY op_id
),

-- The attribute sets of the events, each with the names of its flags that are true.
switches AS (
    SELECT attribute_set_id, list(name) AS names
    FROM _internal._attribute_sets
    SEMI JOIN happened USING (attribute_set_id)
    WHERE _chosen(program_id, program_ids) AND value = 'true'
    GROUP BY attribute_set_id
)

SELECT
    happened.program_id,
    op_id AS event_id,
    kind,
    loss_ids,
    loss_ids IS NOT NULL AND list_contains(names, 'retain_graph') IS NOT TRUE AS frees_graph,
    list_contains(names, 'create_graph') IS TRUE AS creates_graph,
    event_errors.error,
    source
FROM happened
LEFT JOIN losses USING (op_id)
LEFT JOIN switches USING (attribute_set_id)
LEFT JOIN main.event_errors USING (op_id);

-- step_events_of for all programs.
--
-- Example:
--   SELECT program_id, source, error FROM step_events WHERE error IS NOT NULL;
CREATE VIEW step_events AS
FROM step_events_of('all');

-- The edges of _gradient_edges that each backward pass of a trace goes over. A trace that has a loss and ran no
-- `backward`, or that makes an output named `loss` after all its events, has one pass with the event_id NULL: the one
-- that would follow it.
CREATE MACRO _event_edges(program_ids) AS TABLE
-- Each loss of each `backward` or `grad` that ran.
WITH RECURSIVE _ran AS MATERIALIZED (
    SELECT program_id, event_id, kind, unnest(loss_ids) AS value_id FROM step_events_of(program_ids)
),

-- Those, and the losses of the pass that would follow a trace. Its event_id is 0 for NULL while ids are joined.
_starts AS MATERIALIZED (
    FROM _ran
    UNION ALL
    SELECT outputs.program_id, 0, 'backward', value_id
    FROM main.outputs
    INNER JOIN _values_in(program_ids) AS made USING (value_id)
    WHERE
        outputs.program_id IN (FROM _internal._traces)
        AND if(
            outputs.program_id IN (SELECT program_id FROM _ran WHERE kind = 'backward'),
            outputs.name = 'loss' AND made.op_id > (
                SELECT max(event_id) FROM step_events_of(program_ids) AS own WHERE own.program_id = outputs.program_id
            ),
            outputs.value_id IN (SELECT value_id FROM gradient_targets_of(program_ids) WHERE is_loss)
        )
),

-- The edges that pass a real gradient, or may: no filler zeros, and no gradient of a later write.
passing AS MATERIALIZED (
    SELECT DISTINCT program_id, node_id, position, value_id, source_node_id, link
    FROM _gradient_edges(program_ids, '_starts', NULL)
    WHERE caveat_bit < 4
),

-- The nodes that each pass reaches from its losses.
reached (event_id, node_id) AS (
    SELECT event_id, source_node_id FROM _starts INNER JOIN passing USING (value_id) WHERE node_id = 0
    UNION
    SELECT event_id, source_node_id FROM reached INNER JOIN passing USING (node_id)
),

-- Each pass, with the edges out of the nodes that it reaches and the edges into its own losses.
crossed AS MATERIALIZED (
    SELECT event_id, passing.* FROM reached INNER JOIN passing USING (node_id)
    UNION ALL
    SELECT event_id, passing.* FROM _starts INNER JOIN passing USING (value_id) WHERE node_id = 0
),

-- Each `grad`, with the values whose gradients it is asked for.
asked AS MATERIALIZED (
    SELECT op_id AS event_id, value_id
    FROM _uses_in(program_ids)
    WHERE slot = 'sources' AND op_id IN (SELECT event_id FROM _ran)
),

-- `grad` visits only the nodes that lead to one of its sources.
leading_on (event_id, node_id) AS (
    SELECT event_id, node_id FROM crossed SEMI JOIN asked USING (event_id, value_id)
    UNION
    SELECT crossed.event_id, crossed.node_id
    FROM leading_on
    INNER JOIN crossed ON leading_on.event_id = crossed.event_id AND leading_on.node_id = crossed.source_node_id
)

SELECT * REPLACE (nullif(event_id, 0) AS event_id)
FROM crossed
WHERE
    event_id NOT IN (SELECT event_id FROM asked)
    OR (event_id, value_id) IN (SELECT (event_id, value_id) FROM asked)
    OR (event_id, source_node_id) IN (SELECT (event_id, node_id) FROM leading_on);

-- The ops of some traces. `kept` has the slots that an op's backward was seen to keep, as JSON, if the framework shows.
CREATE MACRO _traced_ops(program_ids) AS TABLE
SELECT program_id, op_id, dialect, op_type, sets.value AS kept
FROM main.ops
LEFT JOIN (
    FROM _internal._attribute_sets WHERE _chosen(program_id, program_ids) AND name = 'kept'
) AS sets USING (program_id, attribute_set_id)
WHERE _chosen(program_id, program_ids) AND program_id IN (FROM _internal._traces);

-- The values whose data the gradient of each op reads. An op that overwrites an operand keeps a copy of it.
CREATE MACRO _kept_values(program_ids) AS TABLE
-- The ops of traces.
WITH traced AS MATERIALIZED (
    FROM _traced_ops(program_ids)
),

-- Each op, with its operands and results by slot.
touched AS (
    SELECT op_id, 'input' AS direction, slot AS name, position AS operand, value_id FROM _uses_in(program_ids)
    UNION ALL
    SELECT op_id, 'output', slot, NULL, value_id FROM _values_in(program_ids) WHERE origin = 'result'
)

SELECT
    program_id, op_id, operand, value_id,
    direction = 'input' AND (dialect, op_type, position) IN (
        SELECT (dialect, op_type, writes) FROM main.op_slots WHERE writes IS NOT NULL AND position = 0
    ) AS is_copied
FROM traced
INNER JOIN touched USING (op_id)
INNER JOIN main.op_slots USING (dialect, op_type, direction, name)
WHERE coalesce(contains(kept, '"' || name || '"'), is_saved);

-- The forward values on which the results of each `grad` depend smoothly. A product's gradient for one operand is
-- made of the others, and that of an op made of straight pieces, such as `relu`, of no value at all.
CREATE MACRO _gradient_ingredients(program_ids) AS TABLE
SELECT DISTINCT kept.program_id, event_id, kept.value_id
FROM _event_edges(program_ids) AS edge
INNER JOIN _kept_values(program_ids) AS kept ON edge.node_id = kept.op_id
INNER JOIN main.ops USING (op_id)
WHERE
    _chosen(ops.program_id, program_ids)
    AND CASE
        WHEN family IN ('matmul', 'convolution', 'einsum') OR kind = 'multiply' THEN kept.operand <> edge.position
        ELSE
            family NOT IN ('layout', 'indexing', 'pooling', 'dropout', 'resize', 'embedding')
            AND kind NOT IN (
                'relu', 'relu6', 'leaky_relu', 'abs', 'clip', 'maximum', 'minimum', 'where', 'add', 'subtract', 'scale',
                'sum', 'mean', 'max', 'min'
            )
    END;

-- Which parameters each `backward` of some traces should reach, and what was seen when it ran.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, event_id, parameter, value_id, is_predicted, is_observed (NULL if the pass raised) and
-- gradient_norm. Behind an unknown op, a parameter counts as predicted.
--
-- Example:
--   SELECT event_id, list(parameter) FROM event_gradients_of([1]) WHERE is_observed GROUP BY ALL;
CREATE MACRO event_gradients_of(program_ids) AS TABLE
-- Each pass, with the values that its gradient arrives at.
WITH arrivals AS (
    SELECT DISTINCT event_id, value_id FROM _event_edges(program_ids)
)

SELECT
    passes.program_id,
    passes.event_id,
    weights.name AS parameter,
    weights.value_id,
    -- A pass that ends has a row for every parameter but those that were frozen since the forward pass.
    arrivals.value_id IS NOT NULL AND (seen.value_id IS NOT NULL OR passes.error IS NOT NULL) AS is_predicted,
    if(passes.error IS NULL, seen.has_gradient IS TRUE, NULL) AS is_observed,
    seen.gradient_norm
FROM step_events_of(program_ids) AS passes
INNER JOIN _gradient_candidates(program_ids) AS weights USING (program_id)
LEFT JOIN arrivals ON passes.event_id = arrivals.event_id AND weights.value_id = arrivals.value_id
LEFT JOIN main.observed_gradients AS seen ON passes.event_id = seen.op_id AND weights.value_id = seen.value_id
WHERE passes.kind = 'backward';

-- The forward values that each backward pass of some traces let go, since it did not retain the graph.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, event_id, value_id and op_id (whose gradient had kept it).
--
-- Example:
--   SELECT event_id, count(*) FROM freed_values_of([1]) GROUP BY ALL;
CREATE MACRO freed_values_of(program_ids) AS TABLE
SELECT DISTINCT kept.program_id, event_id, kept.value_id, kept.op_id
FROM _event_edges(program_ids) AS edge
INNER JOIN _kept_values(program_ids) AS kept ON edge.node_id = kept.op_id
WHERE event_id IN (SELECT event_id FROM step_events_of(program_ids) WHERE frees_graph);

-- What was seen of each tensor's gradient over a whole trace. Its norm is that after the last pass that reached it.
CREATE MACRO _observed_in_all(program_ids) AS TABLE
SELECT
    program_id,
    value_id,
    arg_max(gradient_norm, op_id) FILTER (gradient_norm IS NOT NULL) AS gradient_norm,
    CASE
        WHEN count(observed_gradients.gradient_norm) = 0 THEN 'none'
        WHEN NOT bool_and(isfinite(observed_gradients.gradient_norm)) THEN 'not finite'
        WHEN max(observed_gradients.gradient_norm) = 0 THEN 'zero'
        ELSE 'nonzero'
    END AS observed,
    bool_or(is_changed) AS is_changed
FROM main.observed_gradients
WHERE _chosen(program_id, program_ids)
GROUP BY program_id, value_id
HAVING bool_or(observed_gradients.is_changed IS NULL);
