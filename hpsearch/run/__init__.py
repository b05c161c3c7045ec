"""One run of a study in its folder: `api.run` searches, and `ending.end_run` makes the results."""
