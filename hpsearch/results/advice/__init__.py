"""Findings about a search, and the study to run next."""
