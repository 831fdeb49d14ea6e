SELECT unnest(['drop input', 'sweep']) AS action, value_id FROM _unused WHERE is_input;
