-- Brings the argument `axis` into one form for `constant_arguments`: a list of axes that count from 0.

-- Whether the axes of a kind of op are those of its result, which may have more than its operand.
CREATE MACRO _counts_axes_in_result(kind) AS
kind IN (
    'unsqueeze', 'expand_dims', 'stack', 'concat', 'qlinear_concat', 'concat_from_sequence', 'array_to_tensor',
    'one_hot'
);

-- Where new axes end up if they are inserted one after another, each counted in the tensor as it is by then.
CREATE MACRO _inserted_in_turn(axes, result_rank) AS
list_reduce(  -- noqa: PRS
    [[if(axis < 0, axis + result_rank - len(axes) + turn, axis)] FOR axis, turn IN axes],
    lambda placed, new: [if(old >= new[1], old + 1, old) FOR old IN placed] || new
);

-- The axes of each op that has the argument, as JSON text, and the rank that they count in if it is known. chosen_ops
-- names a relation like `ops`.
CREATE MACRO _axes_of(chosen_ops) AS TABLE
-- The arguments that tell an op's axes, in a row for each op. An op may ignore its axis and take the whole tensor.
WITH stated AS (
    SELECT
        program_id,
        op_id,
        any_value(value) FILTER (name = 'axis') AS text,
        bool_or(is_operand) FILTER (name = 'axis') AS is_operand,
        bool_and(is_default) FILTER (name = 'axis') AS is_default,
        bool_or(name IN ('reduce_all', 'flatten') AND value = 'true') AS takes_all,
        bool_or(name = 'noop_with_empty_axes' AND value IN ('1', 'true')) AS empty_means_none
    FROM _arguments_of(chosen_ops)
    WHERE name IN ('axis', 'reduce_all', 'flatten', 'noop_with_empty_axes')
    GROUP BY program_id, op_id
),

-- The op types that the catalog gives an axis, with the slots of their first operand and their first result.
op_types AS (
    SELECT
        dialect,
        op_type,
        bool_or(form = 'axes in turn') AS inserts_in_turn,
        any_value(role) FILTER (direction = 'input' AND position = 0) AS operand_role,
        any_value(name) FILTER (direction = 'output' AND position = 0) AS result_slot
    FROM main.op_slots
    GROUP BY dialect, op_type
    HAVING bool_or(role = 'axis' AND direction <> 'output')
),

-- The ops that state an axis, and those for which to state none has a meaning.
with_axes AS (
    SELECT
        ops.program_id, ops.op_id, ops.op_type, ops.kind, ops.family, ops.category,
        stated.* EXCLUDE (program_id, op_id),
        op_types.* EXCLUDE (dialect, op_type)
    FROM query_table(chosen_ops) AS ops
    LEFT JOIN stated USING (program_id, op_id)
    LEFT JOIN op_types USING (dialect, op_type)
    WHERE is_operand IS NOT NULL OR (op_types.op_type IS NOT NULL AND (family = 'reduction' OR kind = 'squeeze'))
),

-- Those ops, each with the shape that its axes count in, and whether an operand gives an empty list of axes.
with_shapes AS (
    SELECT
        with_axes.*,
        any_value(if(_counts_axes_in_result(with_axes.kind), results.shape, operands.shape)) FILTER (
            category = 'compute' AND (_counts_axes_in_result(with_axes.kind) OR operands.role = operand_role)
        ) AS shape,
        bool_and(operands.shape = [0]) FILTER (operands.role = 'axis') AS is_empty
    FROM with_axes
    LEFT JOIN main.operands USING (program_id, op_id)
    LEFT JOIN main.ssa_values AS results
        ON
            with_axes.program_id = results.program_id
            AND with_axes.op_id = results.op_id
            AND results.origin = 'result'
            AND coalesce(results.slot = result_slot, results.position = 0)
    GROUP BY ALL
),

-- The axes as a list, in the file's own numbers. An axis that only a run can tell is left out. A reference to an
-- attribute of a function's call has no numbers, and stays as it is.
listed AS (
    SELECT
        *,
        CASE WHEN text IS NULL OR NOT starts_with(text, '{')
            THEN try_cast(if(starts_with(text, '['), text, '[' || coalesce(text, '') || ']') AS BIGINT[])
        END AS given
    FROM with_shapes
    WHERE text IS NOT NULL OR is_operand IS NULL OR is_empty
),

-- The axes, counted from 0. A scalar takes the axes -1 and 0 alike.
counted AS (
    SELECT
        *,
        CASE
            WHEN takes_all OR (given = [] AND family = 'reduction' AND empty_means_none IS NOT TRUE)
                THEN coalesce(range(len(shape)), [])
            WHEN shape IS NULL THEN given
            WHEN given = [] AND kind = 'squeeze' AND list_min(shape) >= 0
                THEN [axis FOR axis IN range(len(shape)) IF shape[axis + 1] = 1]
            WHEN given = [] THEN given
            WHEN inserts_in_turn THEN _inserted_in_turn(given, len(shape))
            WHEN shape = [] AND given IN ([-1], [0]) THEN [0]
            ELSE [if(axis BETWEEN -len(shape) AND -1, axis + len(shape), axis) FOR axis IN given]
        END AS axes,
        -- Before opset 13, a softmax has the default axis 1, and works on its axis and all later ones as one.
        kind IN ('softmax', 'log_softmax', 'hardmax') AND (program_id, 'implied:' || op_type) IN (
            SELECT (program_id, name) FROM main.program_properties WHERE value = 'axis=1'
        ) AS takes_later_axes
    FROM listed
    -- The -1 of an elementwise op is no axis. It asks for the broadcasting that other formats do without being asked.
    WHERE NOT coalesce(
        given = [-1] AND (
            regexp_replace(kind, '(_double|_triple)?_grad$', '') IN (
                SELECT kind FROM main.op_catalog WHERE family = 'elementwise'
            )
            OR starts_with(kind, 'fused_elem')
        ),
        FALSE
    )
)

SELECT
    program_id,
    op_id,
    coalesce(
        replace(
            CASE
                WHEN takes_later_axes AND axes[1] BETWEEN 0 AND len(shape) - 1 THEN range(axes[1], len(shape))
                WHEN family = 'reduction' OR kind IN ('squeeze', 'flip') THEN list_sort(axes)
                WHEN kind = 'unsqueeze' AND shape IS NOT NULL THEN list_sort(axes)
                ELSE axes
            END::VARCHAR,
            ' ', ''
        ),
        text
    ) AS value,
    len(shape) AS rank,
    coalesce(is_operand, FALSE) AS is_operand,
    coalesce(is_default, TRUE) AS is_default
FROM counted;
