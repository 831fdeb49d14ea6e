-- Whether a program is among program_ids; NULL chooses all. With a constant list this folds into a range, which
-- skips the rest of a table, so every walk narrows its edges with it before recursing.
CREATE MACRO _chosen(program_id, program_ids) AS
program_ids IS NULL
OR (
    program_id BETWEEN list_min(program_ids::INTEGER[]) AND list_max(program_ids::INTEGER[])
    AND (
        list_max(program_ids::INTEGER[]) - list_min(program_ids::INTEGER[]) + 1
        = list_unique(program_ids::INTEGER[])
        OR list_contains(program_ids::INTEGER[], program_id)
    )
);

-- One of two values. DuckDB 2 has this itself; here it is for older clients.
--
-- Example:
--   SELECT if(effect IS NULL, 'pure', effect) FROM ops;
CREATE MACRO "if"(test, if_true, if_false) AS  -- noqa: RF06
CASE WHEN test THEN if_true ELSE if_false END;

-- The programs that were recorded while they ran. This is about a trace's own convention: it is one run, with events.
CREATE VIEW _internal._traces AS
SELECT program_id FROM main.programs WHERE format = 'trace';
