"""PNG and JPEG files as rows of pixels. Nothing else opens a path that a table names."""
