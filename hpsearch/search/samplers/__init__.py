"""Samplers, which choose the next trial's settings."""
