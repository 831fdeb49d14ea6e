SELECT 'sort' AS action;
