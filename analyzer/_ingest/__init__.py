"""From paths to stored programs: find the files, read those that changed, and store each whole or not at all."""
