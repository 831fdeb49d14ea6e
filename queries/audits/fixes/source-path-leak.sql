SELECT program_id, 'drop call stacks' AS action FROM main.programs;
