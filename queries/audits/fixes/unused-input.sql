SELECT program_id, unnest(['drop input', 'sweep']) AS action, value_id, NULL AS value FROM _unused WHERE is_input
UNION ALL
SELECT program_id, 'refuse', NULL, cause FROM _false_deaths;
