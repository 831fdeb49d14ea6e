"""Runs two models on the same inputs, and finds where they part. `side_by_side.py` has the steps in order."""
