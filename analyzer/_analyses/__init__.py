"""Questions about stored programs. Each is handed a database, and leaves the walking to `queries/`."""
