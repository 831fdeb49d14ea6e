"""Records what PyTorch runs, through its own modes and hooks. Only `framework.py` can be imported without torch."""
