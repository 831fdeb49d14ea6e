"""opgraph: saved deep-learning programs as DuckDB tables, analysed with recursive SQL.

The public Python API is the names in `__init__.pyi`, with their members that do not start with an underscore.
"""

from pathlib import Path

import lazy_loader

# Each is imported on first use, so that `opgraph --help` and worker processes do not load DuckDB.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# A wheel has `schema`, `migrations` and `queries` in this folder. A checkout has them beside it.
if not Path(__file__).with_name("queries").is_dir():
    __path__.append(str(Path(__file__).parent.parent))
