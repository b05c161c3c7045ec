"""Boosted trees: one estimator, and a thin adapter for each library."""
