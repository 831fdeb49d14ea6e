-- id: ranks-disagree
-- severity: error
-- precision: high
-- needs: ranks
-- title: The ranks of a job do not communicate alike
-- remedy: Build every rank from the same code and settings, and name the files in the order of their ranks. Look for a
--   branch on the rank, or for a set or a dict whose order differs between processes.
--
-- Reports the first collective at which a rank differs from the first of its group in order, ring, type, root or size,
-- and each send or receive that has no counterpart. On a cluster the job hangs there, or mixes up two tensors.
--
-- Silent on ops that only wait for a stream, on blocks that nothing runs, on sizes that are dynamic, and on the
-- collectives that differ between the stages of a pipeline or the shards of a group by design. While a send or a
-- receive is unmatched, the stages cannot be told, and collectives are not compared.
WITH unmatched AS MATERIALIZED (
    -- The first send or receive of each rank that has no counterpart.
    SELECT message
    FROM _rank_messages AS message
    INNER JOIN _channel_ends USING (rank, training_role, ring, peer)
    WHERE partner IS NULL
    QUALIFY op_id = min(op_id) OVER (PARTITION BY rank)
),

-- The messages of each rank in each team, numbered. A team is a set of ranks that must run the same messages in the
-- same order: a stage, the copies of a shard, a ring across stages, or two ranks that send to each other.
turns AS MATERIALIZED (
    SELECT team, rank, message, row_number() OVER (PARTITION BY team, rank ORDER BY op_id) AS turn
    FROM _rank_teams
    INNER JOIN _rank_messages AS message USING (rank, op_id)
),

-- Each rank of each team, with the first rank of that team.
members AS (
    SELECT team, rank, min(rank) OVER (PARTITION BY team) AS first_rank FROM _rank_teams GROUP BY team, rank
),

-- The gradients and weights that each rank communicates. Ranks that hold parts of one layer may name them apart.
tensors AS MATERIALIZED (
    SELECT DISTINCT _keyed(rank, _weight_name(name)) AS tensor
    FROM _rank_messages
    WHERE _weight_name(name) IN (SELECT name FROM main.parameters) OR contains(name, '@GRAD')
),

-- Each turn of each rank, beside that of the first rank of its team.
compared AS (
    SELECT
        members.*,
        steps.turn,
        own.message AS own,
        first.message AS first,
        CASE
            WHEN own.rank IS NULL OR first.rank IS NULL THEN 'number'
            WHEN own.message.ring <> first.message.ring THEN 'ring'
            -- One of two partners must receive while the other sends, so here the same role is the fault.
            WHEN own.message.is_between_two AND own.message.training_role = first.message.training_role THEN 'order'
            WHEN NOT own.message.is_between_two AND (
                own.message.op_type <> first.message.op_type OR own.message.reduce_type <> first.message.reduce_type
            ) THEN 'type'
            WHEN
                _weight_name(own.message.name) <> _weight_name(first.message.name)
                AND _keyed(members.rank, _weight_name(first.message.name)) IN (FROM tensors)
                AND _keyed(members.first_rank, _weight_name(own.message.name)) IN (FROM tensors)
                THEN 'order'
            WHEN own.message.root <> first.message.root THEN 'root'
            WHEN own.message.dtype <> first.message.dtype THEN 'type'
            WHEN _sizes_differ(own.message.shape, first.message.shape) THEN 'size'
        END AS difference
    FROM members
    INNER JOIN (SELECT DISTINCT team, turn FROM turns) AS steps USING (team)
    LEFT JOIN turns AS own USING (team, rank, turn)
    LEFT JOIN turns AS first
        ON members.team = first.team AND members.first_rank = first.rank AND steps.turn = first.turn
    WHERE members.rank <> members.first_rank AND (own.rank IS NOT NULL OR first.rank IS NOT NULL)
),

-- The first difference of each team, and at most one for a rank: its first shifts all that follows, in its other teams
-- too.
first_differences AS (
    FROM (
        FROM compared
        WHERE difference IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY team ORDER BY turn, rank) = 1
    )
    QUALIFY row_number() OVER (PARTITION BY rank ORDER BY coalesce(own, first).op_id, team) = 1
)

SELECT
    message.program_id,
    message.path,
    message.op_id,
    format(
        'Rank {} runs {}, and no rank {} it.',
        message.rank, _message_text(message), if(message.training_role = 'send', 'receives', 'sends')
    ) AS message,
    'unmatched' AS subject
FROM unmatched
UNION ALL
SELECT
    coalesce(own, first).program_id,
    coalesce(own, first).path,
    coalesce(own, first).op_id,
    format(
        'The ranks differ in {}: rank {} runs {}, where rank {} runs {}.',
        if(difference = 'number', 'how often they communicate', difference),
        rank, if(own.rank IS NULL, 'nothing more', _message_text(own)),
        first_rank, if(first.rank IS NULL, 'nothing more', _message_text(first))
    ),
    difference
FROM first_differences
WHERE NOT EXISTS (FROM unmatched);
