"""Predicted backward passes, and maps of saved ones."""
