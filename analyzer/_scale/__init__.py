"""More than one database: merging, exporting, and shards on Dask."""
