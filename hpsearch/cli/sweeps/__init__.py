"""A Weights & Biases sweep configuration as a study file."""
