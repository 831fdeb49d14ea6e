-- A long query is a pipeline of named stages. Each stage is three things:
--
--   * an empty view, which declares its name and its columns, and against which later stages are bound;
--   * a macro `_make_NAME`, which gives its rows from earlier stages;
--   * a step `NAME AS MATERIALIZED (FROM _make_NAME())` of the pipeline's macro, which hides the view behind the rows.
--
-- SQL runs a pipeline as one statement. Python can run it a stage at a time, with analyzer/_store/pipelines.py. It then
-- skips a step whose comment ends with "Only if OTHER has rows.", so such a step must add nothing in that case.

-- No rows, with the fields of a struct as columns.
CREATE MACRO _declared_columns(fields) AS TABLE
SELECT unnest(fields) WHERE FALSE;
