-- Attributes that hold a name, a number that an export assigns, or a hint on which kernel to pick.
CREATE MACRO _is_bookkeeping(name, type) AS
type SIMILAR TO '(block|variable|graph).*'
OR name SIMILAR TO '@.*|__@.*|op_(role|role_var|device|namescope|callstack|dist_attr)|struct_name|stop_gradient'
OR name IN (
    'backward_function_id', 'skip_eager_deletion_vars', 'with_quant_attr', 'use_cudnn', 'use_mkldnn', 'use_onednn',
    'kept', 'mkldnn_data_type', 'onednn_data_type', 'workspace_size_MB', 'exhaustive_search'
);

-- The attributes that bear on what an op computes, once for each op type and attribute set. is_default says that
-- leaving it out would mean the same in the catalog's version of the op. Paddle's exports differ in which optional
-- extras they keep, so an extra that the catalog does not list counts as a default while it is switched off.
CREATE MACRO _settings(program_ids) AS TABLE
-- Each combination of an op type and an attribute set that occurs.
WITH used AS MATERIALIZED (
    SELECT DISTINCT program_id, attribute_set_id, dialect, op_type, category
    FROM main.ops
    WHERE _chosen(program_id, program_ids)
),

-- The attributes that the file states for each, without bookkeeping.
stated AS MATERIALIZED (
    SELECT used.*, sets.name, sets.value
    FROM used
    INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id)
    WHERE _chosen(sets.program_id, program_ids) AND NOT _is_bookkeeping(sets.name, sets.type)
),

-- What an ONNX op takes from its opset or its function, as `NAME=JSON`.
implied AS MATERIALIZED (
    SELECT used.*, split_part(facts.value, '=', 1) AS name, facts.value[instr(facts.value, '=') + 1:] AS value
    FROM used
    INNER JOIN main.program_properties AS facts
        ON used.program_id = facts.program_id AND facts.name = 'implied:' || used.op_type
),

-- The stated attributes, and the implied ones that are not stated.
effective AS (
    SELECT * FROM stated
    UNION ALL
    SELECT * FROM implied ANTI JOIN stated USING (program_id, attribute_set_id, op_type, name)
)

SELECT
    program_id,
    attribute_set_id,
    effective.op_type,
    effective.name,
    _narrowed_json(effective.value) AS value,
    coalesce(
        CASE
            WHEN slots.name IS NULL
                THEN
                    effective.category NOT IN ('unknown', 'call')
                    AND (program_id, effective.op_type) NOT IN (SELECT (program_id, op_type) FROM implied)
                    AND (
                        effective.value IN ('false', '""', '[]', '0.0')
                        OR (effective.name ILIKE 'scale\_%' ESCAPE '\' AND effective.value IN ('1.0', '[1.0]'))
                    )
            ELSE
                effective.value = slots.default_value
                OR try_cast(_narrowed(effective.value) AS DOUBLE) = try_cast(_narrowed(slots.default_value) AS DOUBLE)
        END,
        FALSE
    ) AS is_default
FROM effective
LEFT JOIN main.op_slots AS slots
    ON
        effective.dialect = slots.dialect
        AND effective.op_type = slots.op_type
        AND slots.direction = 'attribute'
        AND effective.name = slots.name;
