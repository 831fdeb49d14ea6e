"""The numbers that say which release made something in a database. A later release has higher ones.

Raise one when the code that it covers starts to give other rows. tests/project/test_stamps.py fails until you have
either done so, or stated that the rows are the same.
"""

# The readers. Ingest reads a stored file again if an older one read it.
READER_VERSION = 5
# The shape engine, its rules and the op catalog. Stored shapes with another number are inferred again.
SHAPES_VERSION = 7
# The scan of weights. Stored scans with another number are made again.
WEIGHT_SCAN_VERSION = 2
# The SQL library, the tables and the op catalog. An opgraph with a lower number does not put its own library back.
LIBRARY_EDITION = 64
