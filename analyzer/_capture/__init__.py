"""Makes programs of what a framework runs."""
