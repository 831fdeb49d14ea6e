-- Attributes that hold a name, a number that an export assigns, or a hint on which kernel to pick.
CREATE MACRO _is_bookkeeping(name, type) AS
type SIMILAR TO '(block|variable|graph).*'
OR name SIMILAR TO '@.*|__@.*|op_(role|role_var|device|namescope|callstack|dist_attr)|struct_name|stop_gradient'
OR name IN (
    'backward_function_id', 'skip_eager_deletion_vars', 'with_quant_attr', 'use_cudnn', 'use_mkldnn', 'use_onednn',
    'mkldnn_data_type', 'onednn_data_type', 'workspace_size_MB', 'exhaustive_search'
);

-- The attributes that bear on what an op computes, once for each op type and attribute set. is_default says that
-- leaving it out would mean the same. Exports differ in which optional extras they keep, so an extra that the
-- catalog does not list counts as a default while it is switched off.
CREATE MACRO _settings(program_ids) AS TABLE
WITH used AS (
    SELECT DISTINCT program_id, attribute_set_id, dialect, op_type, category
    FROM main.ops
    WHERE _chosen(program_id, program_ids)
)

SELECT
    used.program_id,
    attribute_set_id,
    used.op_type,
    sets.name,
    sets.value,
    coalesce(
        CASE
            WHEN slots.name IS NULL
                THEN
                    used.category <> 'unknown'
                    AND (
                        sets.value IN ('false', '""', '[]', '0.0')
                        OR (sets.name ILIKE 'scale\_%' ESCAPE '\' AND sets.value IN ('1.0', '[1.0]'))
                    )
            WHEN sets.type = 'float32' THEN try_cast(sets.value AS FLOAT) = try_cast(slots.default_value AS FLOAT)
            ELSE sets.value = slots.default_value
        END,
        FALSE
    ) AS is_default
FROM used
INNER JOIN main._attribute_sets AS sets USING (program_id, attribute_set_id)
LEFT JOIN main.op_slots AS slots
    ON
        used.dialect = slots.dialect
        AND used.op_type = slots.op_type
        AND slots.direction = 'attribute'
        AND sets.name = slots.name
WHERE _chosen(sets.program_id, program_ids) AND NOT _is_bookkeeping(sets.name, sets.type);
