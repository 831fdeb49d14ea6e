-- The number of elements of a tensor; NULL if a dimension is dynamic or the shape is unknown.
--
-- Example:
--   SELECT name, element_count(shape) FROM ssa_values;
CREATE MACRO element_count(shape) AS
CASE
    WHEN len(shape) = 0 THEN 1
    WHEN list_min(shape) >= 0 THEN try_cast(list_product(shape) AS BIGINT)
END;

-- The bytes of a tensor's data; NULL if its shape or its element type does not tell.
--
-- Example:
--   SELECT name, tensor_bytes(dtype, shape) FROM ssa_values;
CREATE MACRO tensor_bytes(dtype, shape) AS
try_cast(
    ceil(
        element_count(shape)::DOUBLE
        * CASE WHEN dtype = 'bool' THEN 8 ELSE try_cast(regexp_extract(dtype, '\d+') AS INTEGER) END / 8
    ) AS BIGINT
);
