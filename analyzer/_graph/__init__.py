"""A program as rows: what readers and captures make, and the store takes. Knows no format and no database."""
