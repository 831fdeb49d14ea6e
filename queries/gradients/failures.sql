-- A source line for a message: ` at train.py:12`, or nothing if it is unknown.
CREATE MACRO _at(source) AS
coalesce(' at ' || source, '');

-- The values that an op of a trace keeps for its gradient, each with the first write that spoils it.
CREATE MACRO _spoiled_values(program_ids) AS TABLE
SELECT kept.program_id, kept.op_id, kept.value_id, min(written.op_id) AS write_id
FROM _kept_values(program_ids) AS kept
INNER JOIN main.memory_versions AS as_kept USING (program_id, value_id)
INNER JOIN main.memory_versions AS later
    ON as_kept.memory_id = later.memory_id AND as_kept.write_count < later.write_count
INNER JOIN _values_in(program_ids) AS written ON later.value_id = written.value_id
WHERE NOT is_copied AND written.op_id >= kept.op_id
GROUP BY ALL;

-- All that should make a backward pass of a trace fail, from its graph alone. op_id is the op whose gradient cannot
-- be computed, and culprit_id the write, or the earlier pass, that is to blame. For a freed graph, op_id is the op that
-- leads into it, and value_id what that reads.
CREATE MACRO _predicted_failures(program_ids) AS TABLE
-- The edges that each pass goes over.
WITH crossed AS MATERIALIZED (
    FROM _event_edges(program_ids)
),

-- The events of the traces.
passes AS MATERIALIZED (
    FROM step_events_of(program_ids)
),

-- The ops whose gradient each pass computes. The recorder's own ops have none in the framework.
visited AS MATERIALIZED (
    SELECT DISTINCT crossed.program_id, event_id, op_id, dialect, op_type
    FROM crossed
    INNER JOIN main.ops ON crossed.node_id = ops.op_id
    WHERE _chosen(ops.program_id, program_ids) AND ops.kind NOT IN ('set_stop_gradient', 'unseen')
),

-- Each pass with each op that it visits after an earlier pass freed it, and the first pass that did. That does no harm
-- if all those ops are known to keep nothing.
freed AS MATERIALIZED (
    SELECT again.event_id, op_id, min(earlier.event_id) AS culprit_id
    FROM visited AS again
    INNER JOIN visited AS earlier USING (op_id)
    INNER JOIN _traced_ops(program_ids) AS traced USING (op_id)
    WHERE
        earlier.event_id IN (SELECT event_id FROM passes WHERE frees_graph)
        AND (earlier.event_id < again.event_id OR again.event_id IS NULL)
    GROUP BY again.program_id, again.event_id, op_id, kept
    QUALIFY bool_or(kept IS DISTINCT FROM '[]') OVER (PARTITION BY again.program_id, again.event_id)
)

SELECT program_id, event_id, 'overwritten' AS cause, op_id, value_id, write_id AS culprit_id, NULL AS gradient_op
FROM visited
INNER JOIN _spoiled_values(program_ids) USING (program_id, op_id)
WHERE write_id < event_id OR event_id IS NULL
UNION ALL
SELECT program_id, crossed.event_id, 'freed', if(node_id > 0, node_id, NULL), value_id, culprit_id, NULL
FROM crossed
INNER JOIN freed ON crossed.event_id IS NOT DISTINCT FROM freed.event_id AND crossed.source_node_id = freed.op_id
WHERE
    (coalesce(crossed.event_id, 0), node_id) NOT IN (SELECT (coalesce(event_id, 0), op_id) FROM freed)
    -- A sum of earlier losses is for the log.
    AND (crossed.event_id IS NOT NULL OR value_id NOT IN (SELECT unnest(loss_ids) FROM passes))
UNION ALL
SELECT visited.program_id, event_id, 'no second derivative', op_id, NULL, NULL, second.op_type
FROM visited
INNER JOIN main.op_catalog AS known USING (dialect, op_type)
INNER JOIN main.op_catalog AS second ON known.dialect = second.dialect AND known.gradient_op = second.op_type
WHERE event_id IN (SELECT event_id FROM passes WHERE creates_graph) AND NOT second.has_gradient;

-- The backward passes that raised, and none of whose losses needs a gradient.
CREATE MACRO _passes_from_nothing(program_ids) AS TABLE
SELECT uses.op_id
FROM main.event_errors
INNER JOIN _uses_in(program_ids) AS uses USING (op_id)
INNER JOIN _values_in(program_ids) AS loss USING (value_id)
WHERE uses.slot = 'losses'
GROUP BY uses.op_id
HAVING bool_and(loss.stop_gradient);

-- The backward passes of some traces that failed, or will. One that ran without an error is never among them.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, event_id (NULL for the pass that would follow the trace), is_observed, cause (`overwritten`,
-- `freed`, `no second derivative` or `other`), op_id (the place to mend), value_id and explanation.
--
-- Example:
--   SELECT cause, explanation FROM backward_failures_of([1]);
CREATE MACRO backward_failures_of(program_ids) AS TABLE
-- The events of the traces.
WITH passes AS MATERIALIZED (
    FROM step_events_of(program_ids)
),

-- Each op of a trace, with the words that a message names it by.
places AS MATERIALIZED (
    SELECT program_id, op_id, op_type, source, op_type || _at(source) AS place
    FROM main.ops
    WHERE
        _chosen(program_id, program_ids)
        AND program_id IN (FROM _internal._traces)
),

-- The faults that may explain each failure. A pass that raised also has the cause `other`, as a last resort.
candidates AS (
    SELECT faults.*, passes.error, passes.kind, passes.source AS event_source
    FROM _predicted_failures(program_ids) AS faults
    LEFT JOIN passes USING (event_id)
    WHERE event_id IS NULL OR (passes.error IS NOT NULL AND coalesce(contains(passes.error, gradient_op), TRUE))
    UNION ALL BY NAME
    SELECT program_id, event_id, 'other' AS cause, error, kind, source AS event_source
    FROM passes
    WHERE error IS NOT NULL
),

-- One fault for each pass: the first that it meets going backwards, where it stops.
met AS (
    FROM candidates
    QUALIFY row_number() OVER (
        PARTITION BY program_id, event_id ORDER BY cause = 'other', op_id DESC NULLS FIRST, culprit_id, value_id
    ) = 1
),

-- Each trace that reads a tensor computed before it began, with one such place. A pass that the trace did not see may
-- have freed the graph of that tensor.
carried_in AS (
    SELECT program_id, min(place) AS place
    FROM places
    WHERE op_type = 'unseen' AND op_id IN (SELECT op_id FROM _values_in(program_ids) WHERE version = 0)
    GROUP BY program_id
),

-- Each fault, with the phrases that its explanation is made of.
worded AS (
    SELECT
        met.*,
        concat(
            if(met.kind = 'grad', 'grad()', 'backward()'), _at(event_source), if(error IS NULL, ' will fail', ' fails')
        )
            AS opening,
        concat(made.name, ' (made by ' || maker.place || ')') AS tensor,
        reader.place AS reader,
        culprit.place AS culprit,
        carried_in.place[7:] AS carried_at
    FROM met
    LEFT JOIN _values_in(program_ids) AS made ON met.value_id = made.value_id
    LEFT JOIN places AS maker ON made.op_id = maker.op_id
    LEFT JOIN places AS reader ON met.op_id = reader.op_id
    LEFT JOIN places AS culprit ON met.culprit_id = culprit.op_id
    LEFT JOIN carried_in ON met.program_id = carried_in.program_id
)

SELECT
    program_id,
    event_id,
    error IS NOT NULL AS is_observed,
    cause,
    if(cause = 'overwritten', culprit_id, coalesce(op_id, event_id)) AS op_id,
    value_id,
    opening || CASE cause
        WHEN 'overwritten'
            THEN format(
                ': {} overwrites {}, which the gradient of {} needs. Write to a clone(), or compute a new tensor.',
                culprit, tensor, reader
            )
        WHEN 'freed'
            THEN format(
                ': {} {}, whose graph was freed by {}. '
                || 'Carry it over with detach(), or give that call retain_graph=True.',
                coalesce(reader || ' reads', 'it goes through'), tensor, culprit
            )
        WHEN 'no second derivative'
            THEN format(': create_graph=True needs a second derivative of {}, which has none. Use another op.', reader)
        ELSE concat(
            ': ', rtrim(error, '.'), '.',
            if(
                event_id IN (FROM _passes_from_nothing(program_ids)),
                ' The loss is cut off from every parameter. `opgraph grad` names the op that cuts it, and its line.',
                ''
            ),
            ' A tensor that was computed before the trace is read' || carried_at || ', and may need detach().'
        )
    END AS explanation
FROM worded;
