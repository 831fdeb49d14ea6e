-- id: training-program-deployed
-- severity: error
-- precision: high
-- needs: target
-- title: A training program is audited for deployment
-- remedy: Export an inference model, or cut one out with `prune`. `opgraph show PROGRAM --ops` lists the values.
-- remedy for paddle: Export an inference model with `paddle.jit.save` or `save_inference_model`, or cut one out with
--   `prune`. `opgraph show PROGRAM --ops` lists the values at which it can end.
-- remedy for onnx: Export the model without its training graph, or cut that off with `prune`.
--
-- Reports a program with optimizer ops, reader ops or gradients of its weights, once. `unsupported-op` then leaves
-- those ops out.
--
-- Silent without a target, on a loss that serves as a score, and on gradients by the inputs alone, as saliency maps
-- and physics models take them.
SELECT
    program_id,
    min(op_id) AS op_id,
    format(
        'This is a training program, with {}.',
        concat_ws(
            ', ',
            _counted(nullif(count(*) FILTER (category = 'gradient'), 0), 'gradient op'),
            _counted(nullif(count(*) FILTER (category = 'optimizer'), 0), 'optimizer op'),
            _counted(nullif(count(*) FILTER (category = 'reader'), 0), 'reader op'),
            _counted(nullif(count(*) FILTER (category NOT IN ('gradient', 'optimizer', 'reader')), 0), 'helper op')
        )
    ) AS message,
    '' AS subject
FROM _training_ops
GROUP BY program_id;
