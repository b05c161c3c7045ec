"""Pruners, which judge a running trial against finished ones."""
