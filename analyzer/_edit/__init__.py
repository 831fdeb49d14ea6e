"""Works out edits of a model (new sizes, names, fixes, shards and stages), and how to verify them."""
