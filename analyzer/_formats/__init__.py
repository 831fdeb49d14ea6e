"""Readers and writers. Each knows one file format, and nothing of the database."""
