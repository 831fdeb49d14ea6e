"""Statement programs: lists of Python-level calls, modelled on the `StatementIR` of Paddle's SOT."""
