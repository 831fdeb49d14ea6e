"""Predicts a program's backward pass, and links a saved backward pass to its forward pass."""
