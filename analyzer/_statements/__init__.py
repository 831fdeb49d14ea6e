"""Statement IR: programs of Python-level calls, as Paddle's SOT records them."""
