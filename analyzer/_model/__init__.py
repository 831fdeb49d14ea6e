"""What every layer shares: rows, their builder, edits, the op catalog and errors."""
