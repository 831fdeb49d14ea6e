"""The DuckDB file: opening and upgrading it, its SQL library, and putting programs in and taking them out."""
