"""Encoders, which turn typed columns into a model's inputs."""
