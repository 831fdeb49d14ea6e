"""Keeps the record of which versions each model has had, as files are stored, moved and merged."""
