"""Sharding's dependency pruning, and the order of ops."""
