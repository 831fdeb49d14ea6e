-- A program is known, across formats and exporters, by the multiset of its weights' shapes. Vectors are left out, as
-- folding a norm changes them, and so is the order of a shape's dimensions, as a transposition changes that.
CREATE MACRO _weight_shapes(program_ids) AS TABLE
SELECT program_id, value_id, list_sort([dim FOR dim IN shape IF dim <> 1]) AS dims
FROM main.parameters
INNER JOIN main.ssa_values USING (program_id, value_id)
WHERE
    _chosen(program_id, program_ids) AND len(dims) > 1 AND dtype NOT IN ('int64', 'int32', 'bool')
    AND is_parameter IS NOT FALSE;

-- Each program's features, numbered within each sort so that they form a set. One without such weights has its ops'
-- kinds, as odd numbers.
CREATE MACRO _features(program_ids) AS TABLE
-- Each weight, with a hash of its shape (its sort) and how many weights it counts as.
WITH shaped AS MATERIALIZED (
    -- A fused query, key and value counts as three, and the two directions of a recurrent layer as two.
    SELECT
        program_id,
        CASE WHEN len(dims) = 2 AND dims[2] = 3 * dims[1] THEN 3 WHEN len(dims) = 3 AND dims[1] = 2 THEN 2 ELSE 1 END
            AS copies,
        hash(CASE copies WHEN 3 THEN [dims[1], dims[1]] WHEN 2 THEN dims[2:] ELSE dims END) AS sort
    FROM _weight_shapes(program_ids)
),

-- How many weights of each sort a program has, or how many ops of each kind if it has no such weights.
counted AS (
    SELECT program_id, sort, sum(copies)::BIGINT AS total, 0::UBIGINT AS parity FROM shaped GROUP BY ALL
    UNION ALL
    SELECT program_id, hash(kind), count(*), 1::UBIGINT
    FROM main.ops
    ANTI JOIN shaped USING (program_id)
    WHERE _chosen(program_id, program_ids) AND category IN ('compute', 'unknown') AND kind NOT IN ('scale', 'assign')
    GROUP BY ALL
)

SELECT program_id, hash(sort, unnest(range(total))) // 2 * 2 + parity AS feature FROM counted;

-- The pairs that are alike, among the programs in a relation like _features. A program that shares 70% of its features
-- shares one of its rarest 30%, so only those are looked up.
CREATE MACRO _alike(features) AS TABLE
-- Each program with its features, rarest first.
WITH held AS MATERIALIZED (
    SELECT program_id, list(feature ORDER BY holders, feature) AS own
    FROM (SELECT *, count(*) OVER (PARTITION BY feature) AS holders FROM query_table(features))
    GROUP BY program_id
),

-- Each distinct set of features, with the programs that have it, so that those are compared once.
profiles AS MATERIALIZED (
    SELECT min(program_id) AS profile_id, own, list(program_id) AS members FROM held GROUP BY own
),

-- The pairs of profiles in which the larger has one of the rarest features of the smaller. Each pairs with itself too.
candidates AS (
    SELECT DISTINCT least(rare.profile_id, other.profile_id) AS a, greatest(rare.profile_id, other.profile_id) AS b
    FROM (
        SELECT profile_id, len(own) AS size, unnest(list_slice(own, 1, divide(size * 3, 10) + 1)) AS feature
        FROM profiles
    ) AS rare
    INNER JOIN (SELECT profile_id, len(own) AS size, unnest(own) AS feature FROM profiles) AS other USING (feature)
    WHERE rare.size <= other.size
),

-- The candidates that share enough features, with their similarity.
scored AS MATERIALIZED (
    SELECT
        one.members,
        other.members AS others,
        len(list_intersect(one.own, other.own)) AS shared,
        len(one.own) AS size,
        len(other.own) AS other_size,
        shared / (size + other_size - shared) AS similarity,
        a = b AS is_one_profile
    FROM candidates
    INNER JOIN profiles AS one ON a = one.profile_id
    INNER JOIN profiles AS other ON b = other.profile_id
    -- A few small layers are found in anything, and so are ops.
    WHERE shared * 10 >= 7 * least(size, other_size) AND (similarity >= 0.5 OR (shared >= 8 AND one.own[1] % 2 = 0))
),

-- Those pairs in both orders, with the share of the first that the second contains.
both_ways AS (
    SELECT members, others, similarity, shared / size AS contained FROM scored
    UNION ALL
    SELECT others, members, similarity, shared / other_size FROM scored WHERE NOT is_one_profile
)

SELECT program_id, other_program_id, similarity, contained
FROM (SELECT unnest(members) AS program_id, * FROM both_ways), unnest(others) AS listed (other_program_id)
WHERE program_id <> other_program_id;

-- The ordered pairs of some programs that are alike: at least 70% of the smaller one's weights have a twin of the same
-- shape in the other. Both figures run from 0 to 1.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, other_program_id, similarity (shared weights among all), and contained (among the first's).
--
-- Example:
--   FROM similar_programs_of('all') WHERE contained > 0.9;
CREATE MACRO similar_programs_of(program_ids) AS TABLE
-- The features of each chosen program.
WITH _own_features AS MATERIALIZED (
    FROM _features(program_ids)
)

FROM _alike('_own_features');

-- Some programs in families, which are linked by similarities of 0.75 or more. MinHash finds the links, so the time
-- grows with the programs and not with their pairs.
--
-- program_ids: a list of ids, or 'all'.
-- Returns program_id, and family_id: the least id in its family.
--
-- Example:
--   SELECT list(name) FROM families_of('all') JOIN programs USING (program_id) GROUP BY family_id;
CREATE MACRO families_of(program_ids) AS TABLE
-- Each distinct set of features, with the programs that have it.
WITH _profiles AS MATERIALIZED (
    SELECT min(program_id) AS profile_id, own, list(program_id) AS members
    FROM (SELECT program_id, list_sort(list(feature)) AS own FROM _features(program_ids) GROUP BY program_id)
    GROUP BY own
),

-- Each profile with its bucket in each of 16 bands, a hash of three MinHash minima. Two profiles with a similarity
-- of 0.75 share a bucket in all but one case in 6,000.
_bands AS (
    SELECT
        profile_id,
        hash(band, min(hash(feature, band, 1)), min(hash(feature, 2, band)), min(hash(3, feature, band))) AS bucket
    FROM (SELECT profile_id, unnest(own) AS feature FROM _profiles), range(16) AS bands (band)
    GROUP BY profile_id, band
),

-- Each profile, with the first profile of each of its buckets.
_candidates AS (
    SELECT DISTINCT profile_id, min(profile_id) OVER (PARTITION BY bucket) AS first_id FROM _bands
),

-- The candidates whose exact similarity is 0.75 or more.
_close AS MATERIALIZED (
    SELECT _candidates.profile_id, first_id
    FROM _candidates
    INNER JOIN _profiles AS one USING (profile_id)
    INNER JOIN _profiles AS other ON first_id = other.profile_id
    WHERE 7 * len(list_intersect(one.own, other.own)) >= 3 * (len(one.own) + len(other.own))
),

-- Those links in both directions, and one from each profile to itself so that each gets a family.
_links AS MATERIALIZED (
    SELECT profile_id AS node_id, first_id AS other_id FROM _close
    UNION ALL
    SELECT first_id, profile_id FROM _close
    UNION ALL
    SELECT profile_id, profile_id FROM _profiles
)

SELECT unnest(members) AS program_id, min(profile_id) OVER (PARTITION BY region_id) AS family_id
FROM _profiles
INNER JOIN _connected_regions('_links') ON profile_id = node_id;

-- The ordered pairs of scanned files that hold the same numbers, in any format and under any names. Tensors of one
-- value throughout, and of under 16 numbers, say nothing of descent and are left out.
--
-- Example:
--   SELECT path, other_path FROM shared_weights WHERE is_identical AND path < other_path;
CREATE VIEW shared_weights AS
-- The distinct tensors of each file that can show descent.
WITH telling AS MATERIALIZED (
    SELECT DISTINCT path, digest, bytes
    FROM main.weights
    WHERE (minimum = maximum) IS NOT TRUE AND element_count(shape) >= 16
),

-- The bytes of those tensors in each file.
totals AS MATERIALIZED (
    SELECT path, sum(bytes) AS all_bytes FROM telling GROUP BY path
),

-- Each set of files that hold tensors in common, with their number and bytes, so that each set is paired once.
holdings AS (
    SELECT paths, count(*) AS tensors, sum(bytes) AS bytes
    FROM (SELECT list_sort(list(path)) AS paths, bytes FROM telling GROUP BY digest, bytes HAVING count(*) > 1)
    GROUP BY paths
),

-- Each ordered pair of files, with the number and the bytes of the tensors that both hold.
pairs AS (
    SELECT path, other_path, sum(tensors)::BIGINT AS tensors, sum(bytes)::BIGINT AS bytes
    FROM (SELECT unnest(paths) AS path, * FROM holdings), unnest(paths) AS listed (other_path)
    WHERE path <> other_path
    GROUP BY ALL
)

SELECT
    pairs.*,
    bytes / own.all_bytes AS contained,
    bytes = own.all_bytes AND bytes = other.all_bytes AS is_identical
FROM pairs
INNER JOIN totals AS own USING (path)
INNER JOIN totals AS other ON other_path = other.path;

-- The programs, with the path of a file in place of a name that several have.
CREATE MACRO _told_apart() AS TABLE
SELECT program_id, format, if(count(*) OVER (PARTITION BY name) > 1, coalesce(path, name), name) AS name
FROM main.programs
LEFT JOIN (SELECT program_id, min(path) AS path FROM main.files GROUP BY program_id) AS first_files USING (program_id);
