"""Generates the op catalog from the Paddle wheels. Run it as `python -m scripts.catalog`."""
