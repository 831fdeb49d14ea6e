"""Runs audit rules over stored programs."""
