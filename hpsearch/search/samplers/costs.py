"""How long a setting would take, from those that have run."""

import math
from collections.abc import Sequence

import numpy as np

from hpsearch.search.samplers.tpe import Axes

_RIDGE = 0.5
_MOST_CHOICES = 16
"""A longer list counts as a range."""


class CostModel:
    """A ridge regression of log seconds on each range's position and on each choice."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self._points: list[list[float]] = []
        self._logs: list[float] = []
        self._longest = 0.0

    def learn(self, point: Sequence[float], seconds: float) -> None:
        self._points.append(self._features(point))
        self._logs.append(math.log(max(seconds, 1e-6)))
        self._longest = max(self._longest, seconds)

    def is_short(self, seconds: float) -> bool:
        """Whether some setting may well take longer."""
        return seconds < 2 * self._longest

    def seconds(self, points: Sequence[Sequence[float]]) -> np.ndarray:
        X, logs = np.array(self._points), np.array(self._logs)
        centre = X.mean(axis=0)
        X -= centre
        slopes = np.linalg.solve(X.T @ X + _RIDGE * np.eye(len(centre)), X.T @ logs)
        return np.exp(logs.mean() + (np.array(list(map(self._features, points))) - centre) @ slopes)

    def _features(self, point: Sequence[float]) -> list[float]:
        features: list[float] = []
        for value, size in zip(point, self._axes, strict=True):
            if size is None or size > _MOST_CHOICES:
                features.append(value / (size or 1))
            else:
                features += [value == choice for choice in range(size)]
        return features
