-- Each op with each form in which the target refuses it. For a fault in an attribute, that is the attribute's name.
WITH all_refused AS MATERIALIZED (
    SELECT program_id, op_id, dialect, op_type, form AS name FROM _refused_forms
),

-- Those in a ProgramDesc, since only that can leave attributes out.
refused AS (
    SELECT op_id, op_type, name FROM all_refused WHERE dialect = 'program_desc'
),

-- The attributes of each op type, with their defaults.
known AS (
    SELECT op_type, name, default_value FROM main.op_slots WHERE dialect = 'program_desc' AND direction = 'attribute'
    UNION ALL
    -- Paddle has dropped these two, and computes with these numbers.
    VALUES ('swish', 'beta', '1.0'), ('relu6', 'threshold', '6.0')
),

-- Each refused attribute that its op leaves out, with its default and the type to store that as.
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

-- The refused `scale` attributes of interpolations.
scaled AS (
    SELECT op_id, type, value
    FROM main.attributes
    SEMI JOIN refused USING (op_id, name)
    WHERE name = 'scale' AND op_id IN (SELECT op_id FROM refused WHERE op_type LIKE '%interp_v2')
),

-- The edits: state a default, clear `use_mkldnn`, or empty a scale and pass it as a tensor.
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
