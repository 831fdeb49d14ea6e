-- Only a ProgramDesc can leave attributes out. This is that format's own convention.
WITH all_refused AS MATERIALIZED (
    SELECT program_id, op_id, dialect, op_type, form AS name FROM _refused_forms
),

refused AS (
    SELECT op_id, op_type, name FROM all_refused WHERE dialect = 'program_desc'
),

known AS (
    SELECT op_type, name, default_value FROM main.op_slots WHERE dialect = 'program_desc' AND direction = 'attribute'
    UNION ALL
    -- Paddle has dropped these two, and computes with these numbers.
    VALUES ('swish', 'beta', '1.0'), ('relu6', 'threshold', '6.0')
),

defaults AS (
    SELECT
        op_id,
        name,
        default_value AS value,
        CASE json_type(default_value, if(starts_with(default_value, '['), '$[0]', '$'))
            WHEN 'BOOLEAN' THEN 'bool'
            WHEN 'VARCHAR' THEN 'string'
            WHEN 'DOUBLE' THEN 'float32'
            WHEN 'BIGINT' THEN 'int32'
            WHEN 'UBIGINT' THEN 'int32'
        END || if(starts_with(default_value, '['), '[]', '') AS type
    FROM refused
    INNER JOIN known USING (op_type, name)
    ANTI JOIN main.attributes USING (op_id, name)
),

scaled AS (
    SELECT op_id, type, value
    FROM main.attributes
    SEMI JOIN refused USING (op_id, name)
    WHERE name = 'scale' AND op_id IN (SELECT op_id FROM refused WHERE op_type LIKE '%interp_v2')
),

actions AS MATERIALIZED (
    SELECT 'set' AS action, op_id, name, type, value FROM defaults WHERE type IS NOT NULL
    UNION ALL
    SELECT 'set', op_id, name, 'bool', 'false' FROM refused WHERE name = 'use_mkldnn'
    UNION ALL
    SELECT 'set', op_id, 'scale', type, '[]' FROM scaled
    UNION ALL
    SELECT 'pass', op_id, 'scale_tensor', 'float32', value
    FROM scaled
    WHERE op_id NOT IN (SELECT op_id FROM main.operands WHERE role = 'scale_tensor')
)

SELECT program_id, actions.* FROM actions INNER JOIN main.ops USING (op_id)
UNION ALL BY NAME
SELECT program_id, 'leave' AS action, op_id FROM all_refused ANTI JOIN actions USING (op_id, name);
