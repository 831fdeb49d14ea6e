-- id: format-not-readable
-- severity: error
-- precision: very-high
-- needs: target
-- title: The target cannot read the file
-- remedy: Export in a format and version that the target reads, or upgrade the target.
-- remedy for paddle: Export with a Paddle that is no newer than the target, or upgrade the target. Paddle 2.6 writes
--   ProgramDesc, which every target for Paddle reads.
-- remedy for onnx: Export with a lower opset, or set `ir_version` to one that the target reads. If it reads no ONNX,
--   audit the Paddle export instead.
--
-- Reports a file whose format, version or opset the target refuses, and one that stores an attribute in a type that the
-- target does not expect, as Paddle 3.3 does with the `strides` of `pool2d`. The format is told by content.
--
-- Silent on a file with a readable twin: one that differs only in its extension.
WITH refused AS (
    -- Each reason why the target refuses a program: its format or version, an opset, or the types of attributes.
    SELECT
        program_id,
        NULL::BIGINT AS op_id,
        if(
            accepted.format IS NULL,
            format(
                'reads {}, not {}',
                (SELECT string_agg(format, ' and ' ORDER BY format) FROM _target_formats),
                programs.format
            ),
            format(
                'does not read {} of version {}{}', programs.format, programs.version,
                if(refused_versions[-1][2] > 1e9, format(', only up to {}', refused_versions[-1][1] - 1), '')
            )
        ) AS reason,
        'format' AS subject
    FROM main.programs
    LEFT JOIN _target_formats AS accepted ON programs.format = accepted.format
    WHERE
        (SELECT count(*) FROM _target_formats) > 0
        AND (
            accepted.format IS NULL
            OR list_bool_or([try_cast(version AS BIGINT) BETWEEN span[1] AND span[2] FOR span IN refused_versions])
        )
    UNION ALL
    SELECT program_id, NULL, format('takes {} up to opset {}, not {}', domain, newest_opset, value), name
    FROM main.program_properties
    INNER JOIN _target_domains ON name = 'opset:' || domain
    WHERE try_cast(value AS BIGINT) > newest_opset
    UNION ALL
    SELECT
        program_id,
        min(op_id),
        string_agg(
            DISTINCT format('reads {} of {} as {}, but it is stored as {}', name, op_type, expected.type, sets.type),
            '; '
            ORDER BY format('reads {} of {} as {}, but it is stored as {}', name, op_type, expected.type, sets.type)
        ),
        'attribute types'
    FROM main.ops
    INNER JOIN _target_attribute_types AS expected USING (op_type)
    INNER JOIN _internal._attribute_sets AS sets USING (program_id, attribute_set_id, name)
    WHERE sets.type <> expected.type AND sets.value <> '[]'
    GROUP BY program_id
)

SELECT program_id, op_id, path, format('{} {}.', target.name, reason) AS message, subject
FROM refused
INNER JOIN main.programs USING (program_id)
INNER JOIN main.files USING (program_id)
CROSS JOIN _target AS target
WHERE NOT EXISTS (
    FROM _twin_files AS twin
    INNER JOIN _target_formats AS accepted ON twin_format = accepted.format
    WHERE twin.path = files.path AND twin_format <> programs.format
);
