"""Predicts which values and parameters get a gradient, and explains why others do not."""
