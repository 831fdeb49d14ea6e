"""Records what a live framework runs as programs: traces of eager ops, and statement programs."""
