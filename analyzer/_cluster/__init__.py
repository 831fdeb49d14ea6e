"""Shares files out over Dask, runs the library on each share, and joins the answers."""
