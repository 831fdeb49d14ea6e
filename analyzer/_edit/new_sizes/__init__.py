"""Gives a model's inputs other sizes: repairs what carried the old ones, and refuses where a literal is in doubt."""
