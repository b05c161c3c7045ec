"""The kinds of column, which turn cells into typed values."""
