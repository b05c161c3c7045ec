"""An external study with no server: a person asks for its trials, and tells their results."""
