-- id: undefined-value
-- severity: error
-- precision: very-high
-- title: An op reads a value that nothing defines
-- remedy: Export the program again. If a tool edited or pruned it, that tool removed the writer or dropped an input.
--
-- Reports each value that is read or fetched with no earlier write, and that is no input, parameter, argument or
-- outer value. The finding stands at its first reader.
--
-- Silent on omitted optional operands, tensor arrays, step scopes, values that a loop carries or only a branch writes,
-- gradients that a gradient op treats as zero, the queue that a data loader supplies when it starts, and blocks that
-- nothing runs.
SELECT
    program_id,
    min(op_id) AS op_id,
    value_id,
    format(
        'Nothing defines {}, which {}.',
        name,
        coalesce(arg_min(op_type, op_id) FILTER (category <> 'output') || ' reads', 'is an output')
    ) AS message
FROM _undefined_reads
GROUP BY program_id, value_id, name;
