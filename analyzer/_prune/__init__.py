"""Slices of a program, and saving them as models."""
