-- The inputs and parameters that reach no output and no side effect, in programs that have outputs.
CREATE MACRO _unused_sources(program_ids) AS TABLE
-- Every input and parameter.
WITH sources AS (
    SELECT program_id, name, value_id, TRUE AS is_input FROM main.inputs
    UNION ALL
    SELECT program_id, name, value_id, FALSE AS is_input FROM main.parameters
)

SELECT sources.program_id, sources.name, sources.value_id, sources.is_input
FROM sources
INNER JOIN main.ssa_values AS source USING (value_id)
SEMI JOIN _dead_nodes(program_ids) AS dead ON _node(source.origin, source.op_id, source.value_id) = dead.node_id
WHERE
    _chosen(sources.program_id, program_ids)
    AND _chosen(source.program_id, program_ids)
    AND sources.program_id IN (SELECT program_id FROM main.outputs)
    -- What an op writes, such as an RNN's dropout state, has to be declared though nothing reads it.
    AND NOT EXISTS (
        SELECT 1
        FROM main.ssa_values AS later
        WHERE
            NOT sources.is_input AND later.program_id = source.program_id AND later.name = source.name
            AND _chosen(later.program_id, program_ids) AND later.version > 0 AND later.persistable
    );

-- The inputs of some programs that reach no output and no side effect.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, name, value_id.
--
-- Example:
--   FROM unused_inputs_of([1]);
CREATE MACRO unused_inputs_of(program_ids) AS TABLE
SELECT program_id, name, value_id FROM _unused_sources(program_ids) WHERE is_input;

-- The parameters of some programs that reach no output and no side effect.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, name, value_id.
--
-- Example:
--   FROM unused_parameters_of([1]);
CREATE MACRO unused_parameters_of(program_ids) AS TABLE
SELECT program_id, name, value_id FROM _unused_sources(program_ids) WHERE NOT is_input;

-- unused_inputs_of for all programs.
--
-- Example:
--   FROM unused_inputs;
CREATE VIEW unused_inputs AS
SELECT program_id, name, value_id FROM unused_inputs_of('all');

-- unused_parameters_of for all programs.
--
-- Example:
--   FROM unused_parameters;
CREATE VIEW unused_parameters AS
SELECT program_id, name, value_id FROM unused_parameters_of('all');
