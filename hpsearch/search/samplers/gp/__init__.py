"""Bayesian optimisation with Gaussian processes, on NumPy and SciPy."""
