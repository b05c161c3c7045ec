"""Studies that fit a model family to a table or to images."""
