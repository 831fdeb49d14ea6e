-- id: no-kernel
-- severity: error
-- precision: very-high
-- needs: target
-- title: The target has an op, but not for these types or at this opset
-- remedy: Cast the operands to a type that the message lists, or export with another opset.
--
-- Reports each op type for which the runtime has no kernel with the op's types at the model's opset, and which it does
-- not expand as a function either. Dead ops count.
--
-- Silent on float16 where there is a kernel for float32, since the runtime casts around it, on unknown types, and
-- until `invalid-onnx` has no error.
WITH placed AS MATERIALIZED (
    SELECT program_id, op_id, op_type, try_cast(imported.value AS INTEGER) AS opset
    FROM main.ops
    INNER JOIN main.program_properties AS imported USING (program_id)
    WHERE
        op_type IN (SELECT op_type FROM _target_kernels)
        AND program_id NOT IN (SELECT program_id FROM main.defects WHERE is_fatal)
        AND imported.name = 'opset:' || coalesce(nullif(regexp_extract(op_type, '(.*)\.', 1), ''), 'ai.onnx')
        AND NOT EXISTS (FROM _target_domains WHERE imported.name = 'opset:' || domain AND opset > newest_opset)
),

types AS MATERIALIZED (
    SELECT uses.op_id, 'input ' || uses.position AS place, dtype
    FROM main.uses
    INNER JOIN main.ssa_values USING (value_id)
    WHERE kind = 'tensor' AND uses.op_id IN (SELECT op_id FROM placed)
    UNION ALL
    SELECT op_id, 'output ' || position, dtype
    FROM main.ssa_values
    SEMI JOIN placed USING (op_id)
    WHERE kind = 'tensor'
),

tried AS MATERIALIZED (
    SELECT
        placed.op_id,
        kernel,
        bool_and(dtype IS NULL OR list_contains(dtypes, dtype))
        OR bool_and(dtype IS NULL OR list_contains(dtypes, if(dtype = 'float16', 'float32', dtype))) AS fits,
        string_agg(DISTINCT dtype, ' and ' ORDER BY dtype) AS given,
        flatten(
            list(dtypes) FILTER (kernels.place = 'input 0' AND dtype IS NOT NULL AND NOT list_contains(dtypes, dtype))
        ) AS others
    FROM placed
    INNER JOIN _target_kernels AS kernels ON placed.op_type = kernels.op_type AND opset BETWEEN opsets[1] AND opsets[2]
    LEFT JOIN types ON placed.op_id = types.op_id AND kernels.place = types.place
    GROUP BY placed.op_id, kernel
),

refused AS (
    SELECT
        program_id,
        op_id,
        op_type,
        concat(' of ' || min(given), ' at opset ', opset) AS manner,
        nullif(array_to_string(list_sort(list_distinct(flatten(list(others)))), ', '), '') AS offered
    FROM placed
    LEFT JOIN tried USING (op_id)
    GROUP BY program_id, op_id, op_type, opset
    HAVING bool_or(fits) IS NOT TRUE
)

SELECT
    program_id,
    min(op_id) AS op_id,
    concat(
        format('{} has no kernel for {}{} ({}).', target.name, op_type, manner, _counted(count(*), 'op')),
        ' It has one for ' || min(offered) || '.'
    ) AS message,
    op_type || manner AS subject
FROM refused
CROSS JOIN _target AS target
GROUP BY program_id, op_type, manner, target.name;
