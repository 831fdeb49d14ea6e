-- id: backward-fails
-- severity: error
-- precision: very-high
-- only for: training
-- title: The backward pass of a traced step fails
-- remedy: Mend the line that the message names, and trace again: a pass stops at the first fault that it meets.
--
-- Reports each `backward()` or `grad()` that raised in a trace, with its cause: a write in place to a tensor that a
-- gradient needs, a graph that an earlier pass freed, or an op without a second derivative. For a trace that ends in a
-- loss, it reports what will stop the pass that follows.
--
-- Silent on every pass that ran without an error.
SELECT program_id, op_id, explanation AS message, cause AS subject
FROM backward_failures_of(_programs_with_losses());
