-- id: unsafe-pickle-sidecar
-- severity: error
-- precision: high
-- title: A pickle beside the model would run code when loaded
-- remedy: Do not load the file with `paddle.load`, `paddle.jit.load` or `pickle` unless you trust its author. A
--   `.pdiparams.info` can simply be deleted.
--
-- Reports a `.pdiparams.info`, `.pdparams` or `.pdopt` with the program's name that imports anything but plain
-- containers and NumPy's array rebuilders. Its opcodes are scanned when it is stored, and it is never unpickled. No
-- finding does not mean that a pickle is safe.
--
-- Silent on `.pdiparams`, which is no pickle. A pickle that the scan cannot finish is not checked.
WITH named AS (
    -- Each name that a pickle beside a program imports, and each error that stopped its scan.
    SELECT program_id, path, parse_filename(sidecar) AS sidecar, sidecar_globals.name, sidecar_globals.error
    FROM main.sidecar_globals
    INNER JOIN main.files USING (path)
    WHERE program_id IS NOT NULL
)

SELECT
    program_id,
    path,
    'error' AS severity,
    format('Loading {} would import {}.', sidecar, _first_few(list(name ORDER BY name))) AS message,
    string_agg(name, ' ' ORDER BY name) AS subject
FROM named
WHERE
    NOT regexp_full_match(name, '(builtins|__builtin__)\.(tuple|list|dict|set|frozenset|complex|bytes|bytearray)')
    AND NOT regexp_full_match(name, 'numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)')
    AND name NOT IN ('collections.OrderedDict', 'numpy.ndarray', 'numpy.dtype', '_codecs.encode')
GROUP BY program_id, path, sidecar
UNION ALL
SELECT program_id, path, 'not-checked', format('{} could not be scanned to its end: {}', sidecar, error), ''
FROM named
WHERE error IS NOT NULL;
