"""Studies that tune a Python function."""
