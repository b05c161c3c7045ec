"""The saved model: its predictions, metrics and file, and the ways to ship it."""
