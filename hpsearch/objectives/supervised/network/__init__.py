"""Our own network as a model family."""
