"""What other studies found: the sources of `search.history` and `search.warm_start`."""
