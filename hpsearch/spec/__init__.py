"""The study file, read into a frozen, checked `StudySpec`."""
