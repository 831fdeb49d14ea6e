-- The constant arguments that live calls give to the ops in a model's own functions, through operands and through
-- references to attributes. An op has a row for each value that some call gives it.
-- Only for: functions.
CREATE VIEW _internal._passed_arguments AS
-- Each function of a model, with the op type that calls it and its block.
WITH RECURSIVE functions AS MATERIALIZED (
    SELECT program_id, name[10:] AS op_type, block_id
    FROM main.program_properties
    INNER JOIN main.blocks USING (program_id)
    WHERE name LIKE 'function:%' AND blocks.position::VARCHAR = value
),

-- Each op in a function or its bodies, with that function. The blocks of those bodies follow the function's own.
inside AS MATERIALIZED (
    SELECT ops.*, functions.block_id AS function_id
    FROM (FROM main.ops SEMI JOIN functions USING (program_id)) AS ops
    ASOF INNER JOIN functions ON ops.program_id = functions.program_id AND ops.block_id >= functions.block_id
),

-- The live calls, each with the block of the function that it calls.
_calls AS MATERIALIZED (
    SELECT ops.*, functions.block_id AS callee_id
    FROM main.ops
    INNER JOIN functions USING (program_id, op_type)
    ANTI JOIN _dead USING (op_id)
),

-- Each attribute that refers to one of its function, with the place that it refers to. A place holds a constant: a
-- value, by its id, or an attribute of a function, by its block and name.
referring AS MATERIALIZED (
    SELECT inside.*, sets.name AS slot, concat(function_id, ' ', sets.value[15:-3]) AS place
    FROM inside
    INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
    WHERE sets.type = 'reference'
),

-- Each move of a constant from one place to the next: into a function, out of a constant op, or through a copy or a
-- cast.
handovers AS MATERIALIZED (
    SELECT uses.value_id::VARCHAR AS place, argument.value_id::VARCHAR AS next_place
    FROM _calls
    INNER JOIN main.uses USING (op_id)
    INNER JOIN main.ssa_values AS argument ON _calls.callee_id = argument.block_id AND uses.position = argument.position
    WHERE argument.origin = 'argument'
    UNION ALL
    SELECT place, concat(callee_id, ' ', slot) FROM referring INNER JOIN _calls USING (op_id)
    UNION ALL
    SELECT place, value_id::VARCHAR FROM referring INNER JOIN main.ssa_values USING (op_id) WHERE category = 'constant'
    UNION ALL
    SELECT uses.value_id::VARCHAR, made.value_id::VARCHAR
    FROM inside
    INNER JOIN main.uses USING (op_id)
    INNER JOIN main.ssa_values AS made USING (op_id)
    WHERE inside.kind IN ('cast', 'assign')
),

-- Each place, with each constant that reaches it.
held (place, value) AS (
    (
        SELECT value_id::VARCHAR, value FROM _internal._constants SEMI JOIN functions USING (program_id)
        UNION
        SELECT concat(callee_id, ' ', slot), text
        FROM _attribute_arguments('_calls')
        INNER JOIN _calls USING (op_id)
        WHERE text NOT LIKE '{%'
    )
    UNION
    SELECT next_place, value FROM held INNER JOIN handovers USING (place)
),

-- The operands and referring attributes of the ops in functions, each with its place.
wanted AS (
    SELECT program_id, op_id, dialect, op_type, 'attribute' AS direction, slot, place FROM referring
    UNION ALL
    SELECT program_id, op_id, dialect, op_type, 'input', slot, value_id::VARCHAR
    FROM inside
    INNER JOIN main.uses USING (program_id, op_id)
)

SELECT DISTINCT program_id, op_id, coalesce(slots.role, slot) AS name, _in_form(value, form, slot, NULL) AS value
FROM wanted
INNER JOIN held USING (place)
LEFT JOIN (SELECT *, name AS slot FROM main.op_slots) AS slots USING (dialect, op_type, direction, slot);
