"""New rows that are like the real ones: each mixes a row with another that lies near it.

This follows MUNGE (Buciluă, Caruana and Niculescu-Mizil, 2006), with neighbours at several
distances, so that the new rows also reach between the real ones.
"""

import numpy as np
import pandas as pd

_POOLS = (8, 64, 512, 2048)
"""A row's partner is the nearest of so many."""
_SHARE_LEFT_REAL = 0.2
_LEAST_VALUES_TO_INTERPOLATE = 20
_OVERSHOOT = 0.25
_MOST_COORDINATES = 64


class RowMixer:
    def __init__(self, rows: pd.DataFrame, places: np.ndarray, are_images: bool) -> None:
        """`places` has the coordinates by which rows are near each other."""
        if places.shape[1] > _MOST_COORDINATES:  # A random projection keeps distances roughly.
            axes = np.random.default_rng(0).normal(size=(places.shape[1], _MOST_COORDINATES))
            places = places @ axes.astype(np.float32)
        self._rows, self._places, self._are_images = rows, places, are_images
        self._squares = np.square(places).sum(axis=1)
        numbers = [] if are_images else [n for n, each in rows.items() if each.dtype.kind == "f"]
        self._continuous = {n for n in numbers if rows[n].nunique() >= _LEAST_VALUES_TO_INTERPOLATE}

    def draw(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        own = rng.integers(len(self._rows), size=count)
        parts = zip(np.array_split(own, len(_POOLS)), _POOLS, strict=True)
        partners = np.concatenate([self._nearest(part, pool, rng) for part, pool in parts])
        # How much of each row is its partner's.
        shares = rng.uniform(0, 0.5, count) * (rng.random(count) > _SHARE_LEFT_REAL)
        if self._are_images:
            pixels, weights = self._rows.to_numpy(), shares.astype(np.float32)[:, None]
            mixed = pixels[own] + weights * (pixels[partners] - pixels[own])
            return pd.DataFrame(mixed, columns=self._rows.columns, copy=False)
        columns = {}
        for name, column in self._rows.items():
            values = column.array.take(np.where(rng.random(count) < shares, partners, own))
            if name in self._continuous:
                every = column.to_numpy()
                way = rng.uniform(-_OVERSHOOT, 1, count) * shares * 2
                between = (every[own] + way * (every[partners] - every[own])).astype(every.dtype)
                values = np.where(np.isnan(between) | (rng.random(count) < 0.5), values, between)
            columns[name] = values
        return pd.DataFrame(columns, copy=False)

    def _nearest(self, own: np.ndarray, pool: int, rng: np.random.Generator) -> np.ndarray:
        others = rng.integers(len(self._rows), size=min(pool, len(self._rows)))
        distances = self._squares[others] - 2 * self._places[own] @ self._places[others].T
        distances[own[:, None] == others] = np.inf
        return others[distances.argmin(axis=1)]
