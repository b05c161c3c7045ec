"""The final model's test score, verdict and feature importance."""
