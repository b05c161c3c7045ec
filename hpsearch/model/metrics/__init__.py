"""Metrics, and the thresholds that suit them."""
