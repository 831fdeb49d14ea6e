-- What the ranks of one job do together. A program names its rings but not their members, so the groups of ranks are
-- worked out from what each rank does.

-- What each rank sends and receives, in collectives too.
CREATE VIEW _internal._rank_messages AS
SELECT _ranks.rank, _ranks.path, messages.*, messages.training_role IN ('send', 'receive') AS is_between_two
FROM _ranks
INNER JOIN _messages('all') AS messages USING (program_id);

-- Each rank with its stage, which is known by its first rank. The ranks of one stage of a pipeline send and receive on
-- the same rings. A job without a pipeline is one stage.
CREATE VIEW _internal._rank_stages AS
-- Each rank that sends or receives, with a sorted list of the directions, rings and peers.
WITH channels AS (
    SELECT rank, list_sort(list(DISTINCT concat_ws(' ', training_role, ring, peer))) AS channels
    FROM _rank_messages
    WHERE is_between_two
    GROUP BY rank
)

SELECT
    _ranks.*,
    min(rank) OVER in_stage AS stage,
    count(*) OVER in_stage AS stage_size,
    row_number() OVER (in_stage ORDER BY rank) - 1 AS rank_in_stage
FROM _ranks
LEFT JOIN channels USING (rank)
WINDOW in_stage AS (PARTITION BY channels.channels);

-- The parameters that each rank updates, with the first op that does.
CREATE VIEW _internal._rank_updates AS
-- Each parameter, with each optimizer op that updates it.
WITH updates AS (
    SELECT program_id, parameter, op_id FROM main.parameter_updates
    UNION ALL
    -- Where fleet offloads a weight, the optimizer updates a temporary of that name.
    SELECT ops.program_id, updated.name, op_id
    FROM _optimizer_operands('all') AS operand
    INNER JOIN main.ops USING (op_id)
    INNER JOIN main.ssa_values AS updated USING (value_id)
    ANTI JOIN _abandoned_blocks('all') AS abandoned ON ops.block_id = abandoned.block_id
    WHERE operand.slot = 'param' AND updated.kind = 'tensor' AND updated.persistable IS FALSE
)

SELECT rank, parameter, min(op_id) AS op_id
FROM _ranks
INNER JOIN updates USING (program_id)
GROUP BY rank, parameter;

-- Each end of a channel between two ranks, with the rank at its other end, or NULL. A peer counts within its ring, and
-- copies of a pipeline use the same rings. So on each ring, the first sender goes with the first receiver, and so on.
CREATE VIEW _internal._channel_ends AS
-- Each distinct ring and peer that a rank sends to or receives from, numbered within its ring and direction.
WITH ends AS (
    SELECT
        rank,
        training_role,
        ring,
        peer,
        row_number() OVER (
            PARTITION BY ring, training_role ORDER BY if(training_role = 'send', [rank, peer], [peer, rank])
        ) AS channel
    FROM _rank_messages
    WHERE is_between_two
    GROUP BY rank, training_role, ring, peer
)

SELECT own.rank, own.training_role, own.ring, own.peer, other.rank AS partner
FROM ends AS own
LEFT JOIN ends AS other
    ON
        own.ring = other.ring AND own.channel = other.channel AND own.training_role <> other.training_role
        AND own.rank <> other.rank AND own.peer <> other.peer
        -- Ring 0 has all ranks, so there a peer is a rank.
        AND (own.ring <> 0 OR (own.peer = other.rank AND other.peer = own.rank));

-- Sets of ranks that must run the same messages in the same order. A row has a `team`, one of its ranks, and an op of
-- that rank which belongs to the team, or NULL if the rank may have none.
CREATE VIEW _internal._rank_teams AS
-- Each collective of each rank, with the stage of that rank.
WITH collectives AS MATERIALIZED (
    SELECT
        *,
        -- Once the gradients are reduced within a sharding group, each rank shares its own with its copies alone.
        training_role = 'all-reduce' AND contains(name, '@GRAD') AND NOT is_model_parallel
        AND bool_or(training_role = 'reduce') OVER (PARTITION BY stage) AS is_among_copies
    FROM _rank_messages
    INNER JOIN _rank_stages USING (rank, program_id)
    WHERE NOT is_between_two
),

-- Each rank, with the first of its copies: the ranks of its stage that update the same parameters.
copies AS (
    SELECT rank, min(rank) OVER (PARTITION BY stage, parameters) AS first_copy
    FROM _rank_stages
    LEFT JOIN (SELECT rank, list_sort(list(parameter)) AS parameters FROM _rank_updates GROUP BY rank) USING (rank)
),

-- The rings that join stages. One does if a stage has nobody else to talk to, or if several stages pass only single
-- numbers over it, such as a norm. All ranks take part in the latter.
rings_across_stages AS MATERIALIZED (
    SELECT ring, bool_and(element_count(shape) IS NOT DISTINCT FROM 1) AS has_all_ranks
    FROM collectives
    WHERE (SELECT count(DISTINCT stage) FROM _rank_stages) > 1
    GROUP BY ring
    HAVING max(stage_size) = 1 OR (has_all_ranks AND count(DISTINCT stage) > 1)
)

SELECT format('stage {}', stage) AS team, rank, NULL::BIGINT AS op_id FROM _rank_stages
UNION ALL
SELECT format('stage {}', stage), rank, op_id FROM collectives WHERE is_among_copies IS NOT TRUE
UNION ALL
SELECT format('copies of {}', first_copy), rank, NULL FROM copies
UNION ALL
SELECT format('copies of {}', first_copy), rank, op_id
FROM collectives
INNER JOIN copies USING (rank)
WHERE is_among_copies
UNION ALL
SELECT format('ring {}', ring), rank, NULL
FROM rings_across_stages
CROSS JOIN _ranks
WHERE has_all_ranks OR ring IN (SELECT ring FROM collectives GROUP BY ring HAVING count(DISTINCT rank) = 1)
UNION ALL
SELECT format('ring {}', ring), rank, op_id FROM collectives SEMI JOIN rings_across_stages USING (ring)
UNION ALL
SELECT format('pair {} {}', least(rank, partner), greatest(rank, partner)), rank, op_id
FROM _rank_messages
INNER JOIN _channel_ends USING (rank, training_role, ring, peer)
WHERE partner IS NOT NULL;

-- A row of _rank_messages in words: `c_reduce_sum of w@GRAD (float32[8, 8]) on ring 1 with root 0`.
CREATE MACRO _message_text(message) AS
concat(
    message.op_type, ' of ' || message.name, ' (' || message.dtype || _dimensions_text(message.shape) || ')',
    ' on ring ', message.ring, ' with root ' || message.root, ' with peer ' || message.peer,
    ' and reduce type ' || message.reduce_type
);

-- Whether two shapes surely have different numbers of elements.
CREATE MACRO _sizes_differ(one, other) AS
coalesce(
    element_count(one) <> element_count(other),
    len(one) = len(other) AND list_bool_or(
        list_transform(list_zip(one, other), lambda dim: least(dim[1], dim[2]) >= 0 AND dim[1] <> dim[2]) -- noqa: CP01
    ),
    FALSE
);
