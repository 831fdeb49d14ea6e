"""Compares two programs by structure."""
