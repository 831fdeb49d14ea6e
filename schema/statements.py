"""Named statement programs and their runtime cache."""
