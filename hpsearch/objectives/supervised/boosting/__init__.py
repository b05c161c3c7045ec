"""Boosted trees as model families. `model/boosting/` has the adapters of the libraries."""
