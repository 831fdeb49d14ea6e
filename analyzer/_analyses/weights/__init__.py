"""Facts about the numbers in files of weights."""
