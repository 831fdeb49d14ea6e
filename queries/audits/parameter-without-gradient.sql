-- id: parameter-without-gradient
-- severity: error
-- precision: high
-- tags: gradient path, expected of a shard
-- only for: training
-- title: A trainable parameter is not trained
-- remedy: `opgraph grad PROGRAM --why PARAMETER` shows the path to where its gradient is lost. Connect it to the
--   loss, or freeze it if it is not meant to learn.
--
-- Reports the trainable parameters that have no differentiable path to the loss, once for each place where the
-- gradient is lost. Parameters that only some branches use make a note. In a trace, what the backward pass was seen to
-- do wins over what it should do.
--
-- Silent on frozen weights, running statistics, optimizer state, averaged and teacher copies, the unused packed weight
-- of a recurrent layer, tied weights with one good path, parameters of a second loss, and exports without a loss. In a
-- trace, silent on parameters that the optimizers which stepped do not hold, and on a step that was broken off. A
-- program without stop_gradient flags, and what lies behind an unknown op, are not checked.
WITH judged AS (
    -- Each parameter that is meant to be trained, with what is wrong with its gradient, or NULL.
    SELECT
        trainable.*,
        CASE
            WHEN observed <> 'none' OR reason IN ('backward fails', 'not in the backward pass') THEN NULL
            WHEN observed = 'none' AND gets_gradient IS NOT FALSE THEN 'not seen'
            WHEN is_assumed THEN 'no flags'
            WHEN gets_gradient IS NULL THEN 'unknown'
            WHEN NOT gets_gradient THEN reason
            WHEN caveat IN ('zero', 'overwritten') THEN caveat
            WHEN caveat = 'some branches' THEN caveat
        END AS trouble
    FROM _trainable AS trainable
    INNER JOIN _purposes USING (program_id)
    WHERE is_copy IS NOT TRUE AND is_bystander IS NOT TRUE AND NOT is_broken_off AND (has_gradients OR NOT is_assumed)
),

-- Each kind of trouble at each op, with the parameters that have it.
causes AS (
    SELECT
        program_id,
        trouble,
        if(trouble = 'no flags', NULL, op_id) AS place_id,
        _some_parameters(parameter) AS who,
        arg_min(detail, parameter) AS detail,
        arg_min(value_id, parameter) AS value_id
    FROM judged
    WHERE trouble IS NOT NULL
    GROUP BY ALL
)

SELECT
    program_id,
    place_id AS op_id,
    if(place_id IS NULL AND trouble <> 'no flags', value_id, NULL) AS value_id,
    CASE WHEN trouble IN ('no flags', 'unknown') THEN 'not-checked' WHEN trouble = 'some branches' THEN 'note' END
        AS severity,
    CASE trouble
        WHEN 'no flags' THEN 'The file does not say which parameters are trainable, or which values stop gradients.'
        WHEN 'unknown' THEN format('The gradient of {} is unknown. {}', who, detail)
        WHEN 'not seen' THEN format('The backward pass gave no gradient to {}.', who)
        WHEN 'some branches' THEN format('Only some branches give a gradient to {}.', who)
        WHEN 'unused' THEN format('No gradient for {}: unused.', who)
        WHEN 'zero' THEN format('No true gradient for {}. {}', who, detail)
        WHEN 'overwritten' THEN format('No true gradient for {}. {}', who, detail)
        ELSE format('No gradient for {}: {}. {}', who, trouble, detail)
    END AS message,
    trouble AS subject
FROM causes
UNION ALL
SELECT program_id, NULL, NULL, 'not-checked', 'The program has a backward pass, but its loss cannot be told.', 'no loss'
FROM _purposes
WHERE has_gradients AND program_id NOT IN (SELECT program_id FROM _losses);
