"""The model file, model.skops."""
