"""Past one database: shards on a Dask cluster, merging databases, and exporting to Parquet."""
