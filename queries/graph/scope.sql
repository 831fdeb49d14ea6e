-- Whether a program is among program_ids, which is a list or 'all'. With a constant list DuckDB skips the rest of a
-- table, so every walk narrows its edges with it before recursing. Keep it short: it is planned for each table read.
--
-- `list()` over no rows is a NULL of a list's type, and chooses nothing. A bare NULL has no type, and is refused.
CREATE MACRO _chosen(program_id, program_ids) AS
CASE
    WHEN _is_omitted(program_ids) THEN error('NULL chooses no programs. Give a list of ids, or ''all''.')
    WHEN _means_all(program_ids) THEN TRUE
    ELSE list_contains(program_ids::INTEGER[], program_id)
END;

-- Whether program_ids is the text `all`, and not a list.
CREATE MACRO _means_all(program_ids) AS
if(typeof(program_ids) = 'VARCHAR', program_ids::VARCHAR = 'all', FALSE);

-- Whether an optional list was left out. The NULL that `list()` gives over no rows has a type, and is an empty list.
CREATE MACRO _is_omitted(given) AS
typeof(given) = '"NULL"';

-- One of two values. DuckDB 2 has this itself; here it is for older clients.
--
-- Example:
--   SELECT if(effect IS NULL, 'pure', effect) FROM ops;
CREATE MACRO "if"(test, if_true, if_false) AS  -- noqa: RF06
CASE WHEN test THEN if_true ELSE if_false END;

-- The programs that were recorded while they ran. Each is one run, with events.
CREATE VIEW _internal._traces AS
SELECT program_id FROM main.programs WHERE format = 'trace';

-- The operands that the ops of some programs list.
CREATE MACRO _uses_in(program_ids) AS TABLE
FROM main.uses WHERE _chosen(program_id, program_ids);

-- The values of some programs.
CREATE MACRO _values_in(program_ids) AS TABLE
FROM main.ssa_values WHERE _chosen(program_id, program_ids);
