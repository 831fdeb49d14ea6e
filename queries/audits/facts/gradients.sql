-- The losses of each program: those that the user named, or else its own. The gradient rules look only at programs that
-- have one: nothing is trained on the outputs of an export.
-- Only for: losses.
CREATE VIEW _internal._losses AS
WITH named AS (
    SELECT program_id, value_id FROM _named_losses
)

SELECT program_id, value_id
FROM main.gradient_targets
WHERE is_loss AND program_id NOT IN (SELECT program_id FROM named)
UNION ALL
FROM named;

-- The programs that a gradient walk covers. Here that is all, and an audit puts the list of those in _losses in its
-- place, as a constant.
CREATE MACRO _programs_with_losses() AS
'all';

-- The value_ids of all losses, as a list.
CREATE MACRO _loss_ids() AS
(SELECT coalesce(list(value_id), []) FROM _losses);

-- The ops on the way from the parameters to those losses.
CREATE VIEW _internal._path_to_losses AS
FROM gradient_path_of(_programs_with_losses(), targets := _loss_ids());

-- The parameters that are not frozen. is_copy: it is meant to follow another one, by its name or because something
-- other than a gradient updates it; or it is the spare that Paddle's recurrent layers keep to pack their weights in.
-- is_bystander: a traced step is not meant to train it, as with a teacher, or a generator in the discriminator's turn.
CREATE VIEW _internal._trainable AS
-- The parameters that their program writes again, in the programs that have a loss.
WITH updates AS (
    SELECT loaded.value_id
    FROM main.parameters
    INNER JOIN main.ssa_values AS loaded USING (program_id, value_id)
    SEMI JOIN main.ssa_values AS later
        ON loaded.program_id = later.program_id AND loaded.name = later.name AND later.version > 0
    WHERE parameters.program_id IN (SELECT program_id FROM _losses)
),

-- The traces in which an optimizer steps.
stepping AS (
    SELECT program_id FROM main.observed_gradients WHERE is_changed IS NOT NULL
),

-- The traces of a model that owns parameters.
modelled AS (
    SELECT program_id FROM main.observed_parameters WHERE is_owned
),

-- Each op of a trace that ran under `no_grad`, with a number that all ops of one such block share.
no_grad_blocks AS (
    SELECT op_id, op_id - row_number() OVER (ORDER BY op_id) AS no_grad_block
    FROM main.ops
    SEMI JOIN (FROM _internal._attribute_sets WHERE name = 'no_grad') AS sets USING (program_id, attribute_set_id)
    WHERE program_id IN (FROM _internal._traces)
),

-- Each parameter's verdict. A block under `no_grad` is one cause, for which its first op to blame stands.
verdicts AS (
    SELECT
        judged.* REPLACE (
            min(op_id) OVER one_cause AS op_id,
            arg_min(op_type, op_id) OVER one_cause AS op_type,
            if(no_grad_block IS NULL, detail, arg_min(detail, op_id) OVER one_cause) AS detail
        )
    FROM parameter_gradients_of(_programs_with_losses(), targets := _loss_ids()) AS judged
    LEFT JOIN no_grad_blocks USING (op_id)
    WINDOW one_cause AS (PARTITION BY program_id, reason, no_grad_block, if(no_grad_block IS NULL, op_id, NULL))
)

SELECT
    verdicts.*,
    updates.value_id IS NOT NULL AS is_updated,
    (is_updated AND NOT gets_gradient)
    OR (reason IS NOT DISTINCT FROM 'unused' AND regexp_full_match(parameter, '(lstm|gru|simple_rnn)_\d+\.w_0'))
    OR regexp_matches(lower(coalesce(structured_name, parameter)), '(^|[._])(ema|teacher)([._]|$)') AS is_copy,
    standing.is_owned,
    standing.is_held,
    standing.in_eval,
    if(
        program_id IN (FROM stepping),
        verdicts.is_changed IS NULL,
        (program_id IN (FROM modelled) AND is_owned IS NULL) OR (in_eval IS TRUE AND detail LIKE '%under no_grad.')
    ) AS is_bystander
FROM verdicts
LEFT JOIN updates USING (value_id)
LEFT JOIN main.observed_parameters AS standing USING (program_id, value_id)
WHERE reason IS DISTINCT FROM 'frozen';

-- The programs that train, or end in a loss that is more than a lone scalar output.
CREATE VIEW _internal._training_steps AS
SELECT program_id
FROM _purposes
WHERE
    program_id IN (SELECT program_id FROM _losses)
    AND (
        has_gradients OR is_trace OR program_id IN (SELECT program_id FROM _named_losses)
        OR program_id IN (SELECT program_id FROM main.outputs WHERE name = 'loss')
    );

-- What the ops of those programs read, with the op that made it.
CREATE VIEW _internal._training_reads AS
SELECT
    reader.program_id, reader.op_id, reader.kind, reader.family, reader.source, operands.role, operands.value_id,
    given.shape, given.stop_gradient, given.op_id AS maker_id, maker.kind AS maker_kind, maker.source AS maker_source
FROM main.ops AS reader
INNER JOIN main.operands USING (program_id, op_id)
INNER JOIN main.ssa_values AS given USING (program_id, value_id)
LEFT JOIN main.ops AS maker ON given.program_id = maker.program_id AND given.op_id = maker.op_id
WHERE
    _chosen(reader.program_id, _programs_with_losses())
    AND reader.program_id IN (FROM _training_steps)
    AND reader.category = 'compute';

-- `3 parameters (a, b, c)`, as an aggregate.
CREATE MACRO _some_parameters(parameter) AS
_counted(count(*), 'parameter') || ' (' || _first_few(list(parameter ORDER BY parameter)) || ')';
