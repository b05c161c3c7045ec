"""Readers that turn a file into a table of cells, and the writer of CSV."""
