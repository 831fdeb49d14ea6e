"""Saved gradient maps."""
