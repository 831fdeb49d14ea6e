SELECT DISTINCT 'thaw' AS action FROM main.size_limits WHERE verdict = 'frozen';
