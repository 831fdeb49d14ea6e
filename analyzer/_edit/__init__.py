"""Writes changed models, in whatever format their source has."""
