"""Folds with fewer bins than their encoder gives, and networks that learn from them."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from hpsearch.data.encoders.layout import Coarsening
from hpsearch.data.folds import Fold
from hpsearch.nn import BaseNetwork

_MOST_CACHED_CELLS = 40_000_000

Coarse = tuple[Fold, Coarsening | None]


def coarsened(fold: Fold, n_bins: int) -> Coarse:
    coarsening = fold.layout.coarsened(n_bins) if fold.layout else None
    if coarsening is None:
        return fold, None
    X, X_val = map(coarsening.narrowed, (fold.X, fold.X_val))
    return replace(fold, X=X, X_val=X_val, layout=coarsening.layout), coarsening


class CoarseFolds:
    """One process's cache. When it is full, the rest are made for each trial, in under an epoch."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Coarse] = {}
        self._room = _MOST_CACHED_CELLS

    def get(self, key: Hashable, fold: Fold, n_bins: int) -> Coarse:
        """The coarser fold. `key` tells the fold's rows from others."""
        if (key, n_bins) in self._made:
            return self._made[key, n_bins]
        coarse, coarsening = made = coarsened(fold, n_bins)
        if coarsening and (cells := coarse.X.size + coarse.X_val.size) <= self._room:
            self._made[key, n_bins], self._room = made, self._room - cells
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return CoarseFolds, ()


def widen(network: BaseNetwork, coarsening: Coarsening | None) -> None:
    """Let a network that learnt from coarser inputs take the encoder's own."""
    if coarsening is None:
        return
    learnt, of_waves = np.split(network.coefs_[0], [network.n_features_in_])
    network.coefs_[0] = np.vstack([coarsening.widened(learnt), of_waves])
    network.n_features_in_, network.input_groups = len(coarsening.places), None
    if network.waves_ is not None:
        network.waves_[0] = coarsening.origins(network.waves_[0])
