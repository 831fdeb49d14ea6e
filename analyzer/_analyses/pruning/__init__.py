"""Slices, and the drafts that sharding edits."""
