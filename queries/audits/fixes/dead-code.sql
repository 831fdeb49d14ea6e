SELECT program_id, 'sweep' AS action, NULL AS value FROM main.programs
UNION ALL
SELECT program_id, 'refuse', cause FROM _false_deaths;
