"""Turns ops on live tensors into rows, for any framework."""
