-- The files under audit, and the programs without one. Empty here: an audit puts its own rows in its place.
CREATE VIEW _internal._audited AS
SELECT NULL::INTEGER AS program_id, NULL::VARCHAR AS path, NULL::VARCHAR AS name WHERE FALSE;

-- Each of them with its earlier export, if it has one. An earlier file that is gone is listed as its own. Empty here
-- too.
CREATE VIEW _internal._against AS
SELECT
    NULL::INTEGER AS program_id,
    NULL::VARCHAR AS path,
    NULL::INTEGER AS old_program_id,
    NULL::VARCHAR AS old_path,
    NULL::BOOLEAN AS is_removed
WHERE FALSE;

-- The runs that count for each of them: those on the user's own inputs, and the latest of a trace. Empty here too.
CREATE VIEW _internal._audited_runs AS
SELECT NULL::VARCHAR AS run, NULL::INTEGER AS program_id, NULL::VARCHAR AS path, NULL::TIMESTAMP AS ran_at WHERE FALSE;

-- The rows that the rules gave. Empty here: an audit puts its own rows in its place.
CREATE VIEW _internal._rule_rows AS
SELECT
    NULL::VARCHAR AS rule,
    NULL::VARCHAR AS default_severity,
    NULL::INTEGER AS program_id,
    NULL::VARCHAR AS message,
    NULL::BIGINT AS op_id,
    NULL::BIGINT AS value_id,
    NULL::VARCHAR AS severity,
    NULL::VARCHAR AS subject,
    NULL::VARCHAR AS path,
    NULL::VARCHAR AS target,
    NULL::VARCHAR AS needs,
    NULL::VARCHAR AS yields_to
WHERE FALSE;

-- What is wrong with the first bad row of a rule.
CREATE MACRO _bad_rule_rows(rule_id, severities) AS TABLE
SELECT
    CASE
        WHEN program_id IS NULL THEN 'it gave a row whose program_id is NULL.'
        WHEN NOT list_contains(severities, severity)
            THEN format('it gave the severity ''{}''. Use one of: {}.', severity, array_to_string(severities, ', '))
    END AS problem
FROM _rule_rows
WHERE rule = rule_id AND problem IS NOT NULL
ORDER BY problem
LIMIT 1;

-- Each row of a rule, once for each audited file, with its place and its fingerprint. The fingerprint leaves out
-- all that a new export renumbers, and tells equal findings apart by their order.
CREATE MACRO _located_findings() AS TABLE
-- The rows of the rules. A rule that only consults the target may say the same for all targets, and then that row is
-- kept once and is about none.
WITH distinct_rows AS (
    SELECT * REPLACE (if(needs = 'target' OR contains(message, target), target, NULL) AS target)
    FROM _rule_rows AS given
    QUALIFY
        needs IS NOT DISTINCT FROM 'target'
        OR given.target IS NOT DISTINCT FROM min(given.target)
        OVER (PARTITION BY rule, program_id, op_id, value_id, message)
),

-- Those rows, without the ones whose rule yields to another that reports the same op. So a cause is reported once.
-- An error yields only to an error.
causes AS (
    SELECT found.*
    FROM distinct_rows AS found
    ANTI JOIN distinct_rows AS other
        ON
            found.yields_to = other.rule
            AND found.program_id = other.program_id
            AND found.op_id IS NOT DISTINCT FROM other.op_id
            AND (
                coalesce(other.severity, other.default_severity) = 'error'
                OR coalesce(found.severity, found.default_severity) <> 'error'
            )
),

-- Each finding, with the name of its value and with defaults for its op, severity and subject.
with_values AS (
    SELECT
        found.* REPLACE (
            coalesce(found.op_id, named.op_id) AS op_id,
            coalesce(found.severity, found.default_severity) AS severity,
            coalesce(found.subject, regexp_replace(found.message, '[0-9][0-9,.]*', '', 'g')) AS subject
        ),
        named.name || if(named.version > 0, '#' || named.version, '') AS value
    FROM causes AS found
    LEFT JOIN main.ssa_values AS named USING (program_id, value_id)
),

-- Each op of a finding, with the name of its first result, which a finding without a value goes by.
first_results AS (
    SELECT op_id, arg_min(name || if(version > 0, '#' || version, ''), value_id) AS value
    FROM main.ssa_values
    WHERE origin = 'result' AND op_id IN (SELECT op_id FROM with_values)
    GROUP BY op_id
),

-- Each finding, once for each audited file that it is about, with its program and the place of its op.
located AS (
    SELECT
        found.* REPLACE (audited.path AS path, coalesce(found.value, first_results.value) AS value),
        coalesce(audited.name, programs.name) AS program,
        programs.sha256,
        programs.format,
        -- A trace's format names no framework, but the dialect of its ops does.
        coalesce(
            (SELECT framework FROM main.dialects WHERE dialect = programs.format),
            (
                SELECT any_value(framework) FROM main.dialects INNER JOIN ops AS traced USING (dialect)
                WHERE traced.program_id = programs.program_id AND traced.program_id IN (FROM _traces)
            )
        ) AS framework,
        ops.op_type,
        blocks.position AS block,
        ops.position,
        ops.layer,
        ops.source
    FROM with_values AS found
    INNER JOIN _audited AS audited
        ON found.program_id = audited.program_id AND (found.path IS NULL OR found.path = audited.path)
    INNER JOIN main.programs ON found.program_id = programs.program_id
    LEFT JOIN main.ops ON found.program_id = ops.program_id AND found.op_id = ops.op_id
    LEFT JOIN first_results ON found.op_id = first_results.op_id
    LEFT JOIN main.blocks ON ops.block_id = blocks.block_id
    WHERE found.path IS NOT NULL OR coalesce(audited.path, '') NOT IN (SELECT path FROM _against WHERE is_removed)
)

SELECT
    rule,
    severity,
    program_id,
    program,
    path,
    message,
    op_id,
    op_type,
    block,
    position,
    layer,
    source,
    value_id,
    value,
    sha256,
    -- What the fingerprint is made of, besides the rule, the severity and the model's name.
    concat_ws(
        chr(31), subject,
        row_number() OVER (
            PARTITION BY program_id, path, rule, severity, subject, target ORDER BY op_id, value_id, message
        )
    ) AS fingerprint,
    format,
    target,
    framework
FROM located
ORDER BY
    list_position(['error', 'warning', 'note', 'not-checked'], severity),
    rule, path, program, sha256, op_id, value_id, message, target;
