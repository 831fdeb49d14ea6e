"""Stored audit findings."""
