-- id: shape-mismatch
-- severity: error
-- precision: very-high
-- yields to: invalid-onnx
-- title: An op's operands do not fit together
-- remedy: Give sizes that `opgraph show PROGRAM` says it accepts. If it fails at the sizes that it declares, export it
--   again: a tool may have changed its inputs and nothing else.
--
-- Reports the first op whose shapes can never agree, and with `--input` or `--dim` the first that fails at those sizes.
-- That includes an input that the file declares with other sizes.
--
-- Silent on dead ops, on what depends on data, and inside a branch or a loop that may not run.
WITH failures AS (
    -- What fails at the sizes that the file declares, and at those that the user gave.
    SELECT program_id, op_id, NULL AS value_id, statement, '' AS opening FROM main.size_limits WHERE verdict = 'fails'
    UNION ALL
    SELECT *, if(op_id IS NULL, '', 'At these sizes, ') FROM _sized_failures
)

SELECT program_id, op_id, value_id, opening || statement AS message, opening AS subject
FROM failures
QUALIFY row_number() OVER (PARTITION BY program_id ORDER BY opening, op_id, value_id) = 1;
