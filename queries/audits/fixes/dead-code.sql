SELECT 'sweep' AS action;
