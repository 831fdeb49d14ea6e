-- id: ranks-update-wrongly
-- severity: error
-- precision: high
-- needs: ranks
-- title: A parameter is updated by too few or too many ranks
-- remedy: Shard every rank by the same split of the parameters, and name the files in the order of their ranks.
--
-- Reports the parameters that no rank of a sharding group updates, or more than one, and those that another rank
-- updates than the one that their gradient is reduced to. Without sharding, it reports those that only some ranks
-- update. The job runs, and those parameters stand still or drift apart.
--
-- Silent on parameters that are frozen or get no gradient, on those of other stages of a pipeline, and while a send or
-- a receive is unmatched.
WITH reduced AS MATERIALIZED (
    -- Each rank, with each parameter whose gradient it reduces and the root that this goes to.
    SELECT rank, _weight_name(name) AS parameter, min(root) AS root
    FROM _rank_messages
    WHERE training_role = 'reduce' AND contains(name, '@GRAD') AND NOT starts_with(name, 'Fused')
    GROUP BY ALL
),

-- The ranks that have a part in training each parameter.
parts AS (
    SELECT rank, parameter FROM reduced
    UNION
    SELECT rank, parameter FROM _rank_updates
    UNION
    SELECT rank, _weight_name(parameter)
    FROM _ranks
    INNER JOIN _trainable USING (program_id)
    WHERE gets_gradient OR reason = 'not in the backward pass'
),

-- Each parameter of a stage of several ranks, with who updates it. `share` is the fraction of its `parts` that do.
counted AS MATERIALIZED (
    SELECT
        stage,
        parameter,
        count(updates.op_id) / count(*) AS share,
        list(rank ORDER BY rank) FILTER (updates.op_id IS NOT NULL) AS updaters,
        min(reduced.root) AS root,
        min(rank_in_stage) FILTER (updates.op_id IS NOT NULL) AS updater_in_stage,
        coalesce(max(rank) FILTER (updates.op_id IS NOT NULL), min(rank)) AS blamed_rank,
        arg_max(updates.op_id, rank) AS op_id,
        count(*) = any_value(stage_size) AS is_known_to_all
    FROM parts
    INNER JOIN _rank_stages USING (rank)
    LEFT JOIN _rank_updates AS updates USING (rank, parameter)
    LEFT JOIN reduced USING (rank, parameter)
    WHERE stage_size > 1 AND NOT EXISTS (FROM _channel_ends WHERE partner IS NULL)
    GROUP BY stage, parameter
),

-- Each stage, with the share that most of its parameters have, which is what was meant. With gradients reduced to one
-- rank, it is never all.
usual AS (
    SELECT stage, arg_max(share, (parameters, -share)) AS usual_share
    FROM (
        SELECT stage, share, count(*) AS parameters
        FROM counted
        WHERE share > 0 AND is_known_to_all AND (share < 1 OR root IS NULL)
        GROUP BY stage, share
    )
    GROUP BY stage
),

-- Each parameter, with who wrongly updates it: none, too few, too many or another rank than the root. NULL if it is
-- fine.
judged AS (
    SELECT
        counted.*,
        CASE
            WHEN share = 0 AND (usual_share < 1 OR root IS NOT NULL) THEN 'none'
            WHEN share = 0 OR (NOT is_known_to_all AND root IS NULL) THEN NULL
            WHEN share < usual_share THEN 'few'
            WHEN share > usual_share OR (share = 1 AND root IS NOT NULL) THEN 'many'
            WHEN len(updaters) = 1 AND is_known_to_all AND updater_in_stage <> root THEN 'other'
        END AS trouble
    FROM counted
    LEFT JOIN usual USING (stage)
)

SELECT
    _ranks.program_id,
    _ranks.path,
    min(op_id) AS op_id,
    CASE trouble
        WHEN 'none' THEN format('No rank updates {}.', _some_parameters(parameter))
        WHEN 'few' THEN format(
            'Of the ranks that should update {}, only these do: {}.',
            _some_parameters(parameter), array_to_string(updaters, ', ')
        )
        WHEN 'many' THEN format(
            'More than one rank of a sharding group updates {}: {}.',
            _some_parameters(parameter), array_to_string(updaters, ', ')
        )
        ELSE format(
            'Rank {} updates {}, but the gradients are reduced to rank {} of its group.',
            blamed_rank, _some_parameters(parameter), min(root)
        )
    END AS message,
    trouble AS subject
FROM judged
INNER JOIN _ranks ON judged.blamed_rank = _ranks.rank
WHERE trouble IS NOT NULL
GROUP BY _ranks.program_id, _ranks.path, blamed_rank, trouble, updaters;
