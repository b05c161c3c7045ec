"""Any scikit-learn-compatible class as a model family."""
