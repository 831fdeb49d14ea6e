"""Paddle's hooks, and its names for ops."""
