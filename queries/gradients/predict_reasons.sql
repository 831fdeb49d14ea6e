-- The words for each cause of a lost gradient. In a sentence, {0} is the op's type and {1} the value's name.
CREATE VIEW _internal._gradient_reasons AS
FROM (
    VALUES
    ('frozen', 'frozen', 'It is not trainable.'),
    ('no wish', 'cut by stop_gradient', 'It has stop_gradient set from the start.'),
    ('not asked for', 'not asked for', 'It is not among the sources, or is in the no-gradient set.'),
    ('no loss', 'no loss', 'The program has no loss and no outputs. Name a loss.'),
    ('unused', 'unused', 'No op reads it.'),
    ('off path', 'off the loss path', 'What is computed from it ends at {0} and does not reach the loss.'),
    ('python', 'off the loss path', 'What is computed from it leaves the graph through {0}().'),
    ('flag', 'cut by stop_gradient', 'The result {1} of {0} has stop_gradient set.'),
    ('no_grad', 'cut by stop_gradient', '{0} ran under no_grad.'),
    (
        'no graph', 'cut by stop_gradient',
        '{0}() ran without create_graph=True, so its result {1} does not depend on the parameters. Pass that.'
    ),
    ('detach', 'cut by stop_gradient', '{0} detaches {1}.'),
    (
        'branch', 'cut by stop_gradient',
        'The result {1} of {0} has stop_gradient set, although a branch yields a value that needs a gradient.'
    ),
    (
        'idle layer', 'cut by stop_gradient',
        '{0} runs its backward only if an input needs a gradient, and its input {1} does not. '
        || 'Set stop_gradient = False on that, or pass the parameters as inputs.'
    ),
    ('spoiled', 'backward fails', '{0} overwrites {1}, which the backward pass needs.'),
    ('raised', 'backward fails', '{0} raised an error.'),
    ('ruleless', 'backward fails', '{0} has no gradient rule, so no backward pass can be built.'),
    ('excluded', 'cut by the no-gradient set', '{1} is in the no-gradient set.'),
    ('loop', 'cut by a loop', 'The variable {1} of {0} has stop_gradient set, as it does when it starts with it.'),
    ('input', 'cut by an input that takes no gradient', '{0} passes no gradient to its operand {1}.'),
    ('no rule', 'cut by an op with no gradient rule', '{0} has no gradient rule.'),
    (
        'in place', 'cut by an in-place write',
        '{0} writes in place, and the loss reads the memory through another value than its result {1}.'
    ),
    ('unknown', 'unknown op', 'The catalog does not say whether {0} passes a gradient to {1}.'),
    (
        'no rules', 'unknown op',
        'Statements have no gradient rules, and eager code between subgraphs is unseen. Use `repo.trace`.'
    ),
    (
        'left out', 'not in the backward pass',
        'The saved backward pass does not compute its gradient. Was it given a list of parameters, or a no_grad_set?'
    ),
    ('saved', NULL, 'The saved backward pass computes its gradient, though the forward ops now show no way there.'),
    ('flat', NULL, 'Its gradient passes through {0}, whose derivative is zero.'),
    ('integer', NULL, 'Its gradient passes through {1}, an integer result of {0}.')
) AS reasons (cause, reason, sentence);

-- The sentences that a framework has in words of its own.
CREATE VIEW _internal._framework_sentences AS
FROM (
    VALUES
    ('PyTorch', 'flag', 'The result {1} of {0} does not require a gradient.'),
    (
        'PyTorch', 'idle layer',
        '{0} runs its backward only if an input requires a gradient, and its input {1} does not. '
        || 'Give a checkpoint use_reentrant=False, or pass the parameters as inputs.'
    )
) AS sentences (framework, cause, sentence);
