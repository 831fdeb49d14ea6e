SELECT program_id, 'sort' AS action FROM main.programs;
