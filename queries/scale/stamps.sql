-- The latest change time in a files.stamp, whose part for the file and each sidecar ends in `:ctime`; 0 for none.
CREATE MACRO _last_change(stamp) AS
coalesce(list_max(regexp_extract_all(stamp, ':(\d+)([\s"]|$)', 1)::HUGEINT[]), 0);
