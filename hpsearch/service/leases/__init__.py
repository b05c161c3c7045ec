"""External studies, whose trials are leased to clients."""
