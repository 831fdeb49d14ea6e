-- An audit computes each view of this folder once, if a chosen rule reads it. One whose comment has the line
-- "Only for: SUBJECT." must be empty unless the programs have that subject of queries/calls/subjects.sql.

-- What each program is for. A training program has gradient or optimizer ops, and an inference program has outputs
-- and neither. A trace that ends in a loss is the first half of a training step.
CREATE VIEW _internal._purposes AS
-- Each program, with whether it has gradients, an optimizer and side effects.
WITH counts AS (
    SELECT
        program_id,
        bool_or(category = 'gradient' OR role IN ('backward', 'seed') OR kind IN ('backward', 'grad')) AS has_gradients,
        bool_or(category = 'optimizer' OR kind = 'optimizer_step') AS has_optimizer,
        bool_or(effect IN ('io', 'state', 'unknown') AND category <> 'output') AS has_effects
    FROM main.ops
    GROUP BY program_id
),

-- The programs that have outputs.
fetching AS (
    SELECT DISTINCT program_id FROM main.outputs
)

SELECT
    program_id,
    fetching.program_id IS NOT NULL AS has_outputs,
    coalesce(counts.has_gradients, FALSE) AS has_gradients,
    coalesce(counts.has_optimizer, FALSE) AS has_optimizer,
    coalesce(counts.has_effects, FALSE) AS has_effects,
    program_id IN (FROM _traces) AS is_trace,
    program_id IN (SELECT program_id FROM main.program_properties WHERE name = 'raised')
    OR program_id IN (SELECT program_id FROM main.event_errors) AS is_broken_off,
    has_outputs AND NOT coalesce(counts.has_gradients OR counts.has_optimizer, FALSE)
    AND NOT (program_id IN (FROM _traces) AND program_id IN (SELECT program_id FROM _losses)) AS is_inference
FROM main.programs
LEFT JOIN fetching USING (program_id)
LEFT JOIN counts USING (program_id);

-- The dead ops of all programs.
CREATE VIEW _internal._dead AS
SELECT program_id, op_id FROM main.dead_ops;

-- The inputs and parameters that reach no output and no side effect, in programs that have outputs.
CREATE VIEW _internal._unused AS
SELECT program_id, name, value_id, is_input FROM _unused_sources('all');
