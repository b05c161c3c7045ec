"""Data, from a file's bytes to typed columns, splits and encoded folds."""
