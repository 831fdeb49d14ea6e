"""Runs models with their real runtime, in a child process, and compares their answers."""
