"""Typed rows with their targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from hpsearch.data.target import has_label


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a data set, in the file's order."""

    X: pd.DataFrame
    """The feature columns, typed by the schema."""
    y: np.ndarray
    """Class codes with -1, or float64 with NaN, where there is no label."""
    groups: np.ndarray | None = None
    """A whole number for each row's group."""
    times: np.ndarray | None = None
    """A number for each row that grows with time."""
    weights: np.ndarray | None = None
    """Each is above 0."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def labelled(self) -> np.ndarray:
        """Which rows have at least one label."""
        return has_label(self.y)

    def take(self, indices: np.ndarray) -> "Rows":
        """The rows at these positions, or where this mask is true."""
        return Rows(
            self.X.iloc[indices].reset_index(drop=True),
            self.y[indices],
            None if self.groups is None else self.groups[indices],
            None if self.times is None else self.times[indices],
            self.weights_at(indices),
        )

    def followed_by(self, later: "Rows") -> "Rows":
        """These rows and then those, which may have other levels, and groups of their own."""
        pairs = ((name, column, later.X[name]) for name, column in self.X.items())
        X = pd.DataFrame({name: _joined(*both) for name, *both in pairs}, copy=False)
        groups = later.groups
        if self.groups is not None and groups is not None:
            groups = groups + self.groups.max() + 1
        return Rows(
            X if len(X.columns) else pd.DataFrame(index=range(len(self) + len(later))),
            np.concatenate([self.y, later.y]),
            _both(self.groups, groups),
            _both(self.times, later.times),
            _both(self.weights, later.weights),
        )

    def weights_at(self, indices: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[indices]

    def without_features(self) -> "Rows":
        """Cheap to take from."""
        return replace(self, X=self.X.iloc[:, :0])


def _both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return None if first is None or second is None else np.concatenate([first, second])


def _joined(first: pd.Series, second: pd.Series) -> Any:
    if first.dtype != "category" or first.dtype == second.dtype:
        return pd.concat([first, second], ignore_index=True)
    levels = union_categoricals([first, second], sort_categories=True, ignore_order=True)
    return levels.as_ordered() if first.cat.ordered else levels  # The order marks text.
