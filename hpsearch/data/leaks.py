"""Find a column that alone almost gives the target away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hpsearch.data.rows import Rows
from hpsearch.data.target import Target

_SAMPLE_ROWS = 4_000
_FEWEST_ROWS = 40
_MAX_COLUMNS = 2_000
_EXPLAINED = 0.93


def give_away_warnings(rows: Rows, target: Target, sentinels: Sequence[float] = ()) -> list[str]:
    """Learn a look-up table from one column on half of the rows, and try it on the others.

    A target that is one of the `sentinels` may only say that the whole row is missing.
    """
    labelled = np.flatnonzero(rows.labelled)
    sample = rows.take(np.random.default_rng(0).permutation(labelled)[:_SAMPLE_ROWS])
    targets = sample.y.reshape(len(sample), -1).T
    warnings = []
    for name in sample.X.columns[:_MAX_COLUMNS]:
        bins = _bins(sample.X[name])
        for target_name, classes, y in zip(target.names, target.classes, targets, strict=True):
            known = ~np.isnan(y) & ~np.isin(
                y, np.array(sentinels if classes is None else [], y.dtype)
            )
            if known.sum() < _FEWEST_ROWS:
                continue
            explain = _explained_variance if classes is None else _explained_errors
            if explain(bins[known], y[known]) >= _EXPLAINED:
                warnings.append(
                    f"Column {name!r} alone almost gives {target_name!r} away. If it would not be "
                    "known at the time of prediction, add it to `data.drop`."
                )
    return warnings


def _bins(column: pd.Series) -> np.ndarray:
    """A small whole number for each row: its level, or its quantile. Missing is 0."""
    codes, distinct = pd.factorize(column, sort=True)
    most = max(min(len(column) // 12, 128), 2)
    if isinstance(column.dtype, pd.CategoricalDtype) or len(distinct) <= most:
        return codes + 1
    rows_before = np.cumsum(counts := np.bincount(codes + 1)) - counts
    return np.where(codes < 0, 0, 1 + rows_before[codes + 1] * most // len(column))


def _explained_variance(bins: np.ndarray, y: np.ndarray) -> float:
    y = y / (np.abs(y).max() or 1)
    y = y - y[::2].mean()
    size = bins.max() + 1
    means = np.bincount(bins[::2], y[::2], size) / np.bincount(bins[::2], None, size).clip(1)
    baseline = np.square(y[1::2]).sum()
    return 1 - np.square(y[1::2] - means[bins[1::2]]).sum() / baseline if baseline else 0


def _explained_errors(bins: np.ndarray, y: np.ndarray) -> float:
    y = y.astype(int)
    counts = np.zeros((bins.max() + 1, y.max() + 1), np.int32)
    np.add.at(counts, (bins[::2], y[::2]), 1)
    commonest = counts.sum(axis=0).argmax()
    guesses = np.where(counts.any(axis=1), counts.argmax(axis=1), commonest)
    baseline = (y[1::2] != commonest).sum()
    return 1 - (y[1::2] != guesses[bins[1::2]]).sum() / baseline if baseline >= 5 else 0
