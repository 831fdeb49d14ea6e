"""Statement programs."""
