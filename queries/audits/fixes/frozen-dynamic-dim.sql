SELECT program_id, 'thaw' AS action, op_id FROM main.size_limits WHERE verdict = 'frozen';
