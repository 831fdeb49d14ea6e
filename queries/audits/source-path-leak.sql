-- id: source-path-leak
-- severity: note
-- precision: very-high
-- title: The file holds paths of the machine that exported it
-- remedy: Before publishing, remove the call stacks from the file.
-- remedy for paddle: Before publishing, export a format that keeps no call stacks, as Paddle 3 does by default, or
--   clear the ops' `op_callstack` attributes and doc strings.
-- remedy for onnx: Before publishing, clear the `doc_string` and `metadata_props` of the nodes.
-- fix: Drops the call stacks, and shortens any other path in a doc string or in metadata to its last name. Findings
--   then have no source lines.
--
-- Reports a file whose call stacks, doc strings or metadata hold absolute paths, with their share of its size. The
-- message repeats none of them.
--
-- Silent on layer paths such as `/Conv2D/`, and on op names with slashes.
SELECT
    program_id,
    concat(
        'Call stacks or doc strings with local paths take ',
        _bytes_text(value::BIGINT),
        format(', {:.0f}% of the file', 100 * value::BIGINT / nullif(size_bytes, 0)),
        '.'
    ) AS message,
    '' AS subject
FROM main.program_properties
INNER JOIN main.programs USING (program_id)
WHERE program_properties.name = 'local_path_bytes';
