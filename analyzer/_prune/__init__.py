"""Slices: which ops some values need, why, and saving those ops as a model."""
