-- A size for a message: `812 B`, `3.4 MB`.
CREATE MACRO _bytes_text(bytes) AS
CASE
    WHEN bytes < 1e3 THEN format('{} B', bytes::BIGINT)
    WHEN bytes < 1e6 THEN format('{:.1f} kB', bytes::DOUBLE / 1e3)
    WHEN bytes < 1e9 THEN format('{:.1f} MB', bytes::DOUBLE / 1e6)
    ELSE format('{:.1f} GB', bytes::DOUBLE / 1e9)
END;

-- The first three of some names, and how many are left out.
CREATE MACRO _first_few(names) AS
array_to_string(names[:3], ', ') || if(len(names) > 3, format(' and {:,} more', len(names) - 3), '');

-- A shape for a message: `[?, 3, 8, 8]`.
CREATE MACRO _dimensions_text(shape) AS
coalesce(replace(shape::VARCHAR, '-1', '?'), 'an unknown shape');
