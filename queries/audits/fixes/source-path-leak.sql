SELECT 'drop call stacks' AS action;
