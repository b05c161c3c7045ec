"""A study in Optuna's tables, in SQLite or PostgreSQL."""
