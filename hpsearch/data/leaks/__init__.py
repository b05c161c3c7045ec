"""Columns that give the target away. `find.find_leaks` looks for them."""
