"""One column that gives the target away, by its values or by where it has none."""

import numpy as np

from hpsearch.data.leaks.sample import Sample

_ROWS_A_BIN, _MOST_BINS = 12, 128
_LEAST_ERRORS = 5
_USUAL_VALUE = 0.2
_MARKED, _STRAYS = 0.3, 0.02
"""A mark is on this share of some classes' rows. In the others it is this much rarer."""
_LEAST_MARKS = 15
_LEAST_UNMARKED = 0.25


def gives_away_alone(values: np.ndarray, are_levels: bool, sample: Sample) -> bool:
    """Whether a look-up table, made from half the rows, predicts the others."""
    explain = _explained_errors if sample.has_classes else _explained_variance
    return explain(_bins(values, are_levels), sample.y, sample.learns) >= sample.least_explained


def gives_away_by_absence(is_missing: np.ndarray, sample: Sample) -> bool:
    """Whether only some classes have a value, or only some lack one.

    A number has two classes if it mostly takes one value, as a claim's amount takes 0.
    """
    if not is_missing.any():
        return False
    rows = sample.independent(is_missing)
    is_missing, y = is_missing[rows], sample.y[rows]
    if min(is_missing.sum(), (~is_missing).sum()) < _LEAST_MARKS:
        return False
    if not sample.has_classes:
        values, counts = np.unique(y, return_counts=True)
        if counts.max() < _USUAL_VALUE * len(y):
            return False
        y = (y == values[counts.argmax()]).astype(int)
    return _marks_classes(is_missing, y) or _marks_classes(~is_missing, y)


def _marks_classes(is_marked: np.ndarray, y: np.ndarray) -> bool:
    y = np.unique(y, return_inverse=True)[1]
    sizes, marks = np.bincount(y), np.bincount(y, is_marked)
    has_it = marks >= _MARKED * sizes
    if has_it.all() or not has_it.any():
        return False
    expected = sizes[~has_it].sum() * marks[has_it].sum() / sizes[has_it].sum()
    # Of many classes, a small one may well be alone in never lacking a value.
    tells_much = has_it.sum() == 1 or sizes[~has_it].sum() >= _LEAST_UNMARKED * len(y)
    is_rare_elsewhere = marks[~has_it].sum() <= _STRAYS * min(expected, marks.sum())
    return bool(expected >= _LEAST_MARKS and tells_much and is_rare_elsewhere)


def _bins(values: np.ndarray, are_levels: bool) -> np.ndarray:
    """A small whole number for each row: its level, or its quantile. Missing has its own."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    most = max(min(len(values) // _ROWS_A_BIN, _MOST_BINS), 2)
    if are_levels or len(distinct) <= most:
        return codes
    quantiles = (np.cumsum(counts) - counts) * most // len(values)
    return np.where(np.isnan(distinct), most, quantiles)[codes]


def _explained_variance(bins: np.ndarray, y: np.ndarray, learns: np.ndarray) -> float:
    y = y / (np.abs(y).max() or 1)
    y = y - y[learns].mean()
    means = np.bincount(bins, y * learns) / np.bincount(bins, learns).clip(1)
    baseline = np.square(y[~learns]).sum()
    return 1 - np.square(y - means[bins])[~learns].sum() / baseline if baseline else 0


def _explained_errors(bins: np.ndarray, y: np.ndarray, learns: np.ndarray) -> float:
    size, classes = bins.max() + 1, y.max() + 1
    counts = np.bincount((bins * classes + y)[learns], None, size * classes).reshape(size, classes)
    commonest = counts.sum(axis=0).argmax()
    guesses = np.where(counts.any(axis=1), counts.argmax(axis=1), commonest)
    baseline = (y != commonest)[~learns].sum()
    return 1 - (y != guesses[bins])[~learns].sum() / baseline if baseline >= _LEAST_ERRORS else 0
