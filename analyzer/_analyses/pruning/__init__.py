"""Works out parts of a program: slices, stages, and what a shard keeps."""
