"""References to stored programs, blocks, ops and values."""
