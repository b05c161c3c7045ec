"""Piecewise-linear encoding. The class's path and fitted attributes are a stored format."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

_CELLS_A_BLOCK = 1 << 19
_CELLS_IN_CACHE = 1 << 15
_FIT_ROWS = 100_000
SOFT_LIMIT, _FARTHEST = 3.0, 1e9
_BINS_AT_FULL_HEIGHT = 6


class PiecewiseLinearEncoder(TransformerMixin, BaseEstimator):
    """Encode each numeric feature as a robustly scaled value and piecewise-linear bins.

    A bin's output is 0 below it, 1 above it and linear within, so a network's first layer can learn
    any piecewise-linear function of the feature (Gorishniy, Rubachev and Babenko, 2022). Half of
    the bin edges are quantiles of the values. The others are quantiles of the distinct values, so
    that a feature with a spike, such as many zeros, keeps its resolution elsewhere.

    A feature's outputs are, in order: z / sqrt(1 + (z/3)²), where z is the distance from the
    median in interquartile ranges; the bins, each less its training mean and, if there are n > 6,
    times sqrt(6/n); and a missing indicator, if training had missing values. A missing value is 0
    in all but the indicator.

    Parameters
    ----------
    n_bins : int, default=24
        The most bins that a feature gets. One with two distinct values or fewer gets none.

    Attributes
    ----------
    center_, scale_ : ndarray of shape (n_features,)
        The median and the interquartile range, or half the range where that is zero.
    edges_, ramp_means_ : list of ndarray
        Each feature's bin edges, and the training mean of each of its bins.
    has_missing_ : ndarray of shape (n_features,)
        Whether a feature gets a missing indicator.
    n_features_out_ : int
        The number of output columns.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a DataFrame whose column names are all strings.

    Examples
    --------
    >>> from hpsearch import PiecewiseLinearEncoder
    >>> encoder = PiecewiseLinearEncoder().fit([[0.0], [1.0], [2.0]])
    >>> encoder.get_feature_names_out(["age"]).tolist()
    ['age', 'age_bin0', 'age_bin1']
    >>> encoder.transform([[1.0]]).round(2).tolist()
    [[0.0, 0.33, -0.33]]
    """

    def __init__(self, n_bins: int = 24) -> None:
        self.n_bins = n_bins

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scales and the bins.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers, with NaN for missing values.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        X = self._validate(X, reset=True)
        return self._fit_columns(iter(X.T))

    def transform(self, X: Any) -> np.ndarray:
        """Encode the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers, with NaN for missing values.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out_)
            In float32 if `X` is, and otherwise in float64.
        """
        check_is_fitted(self)
        X = self._validate(X, reset=False)
        out = np.empty((len(X), self.n_features_out_), X.dtype)
        PiecewiseColumns(self).write(X, out)
        return out

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The inputs' names. None is `feature_names_in_`, or else x0, x1, ...

        Returns
        -------
        ndarray of str
            For a feature x: x, x_bin0, x_bin1, ... and x_missing.
        """
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = []
        for name, bins, missing in zip(inputs, self.ramp_means_, self.has_missing_, strict=True):
            names += [name, *(f"{name}_bin{i}" for i in range(len(bins)))]
            names += [f"{name}_missing"] if missing else []
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _validate(self, X: Any, reset: bool) -> np.ndarray:
        dtypes = [np.float64, np.float32]
        return validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite="allow-nan")

    def _fit_columns(self, columns: Iterator[np.ndarray]) -> Self:
        check_scalar(self.n_bins, "n_bins", Integral, min_val=1)
        self.edges_, self.ramp_means_, centers, scales, missing = [], [], [], [], []
        for column in columns:
            values = np.sort(known_sample(column))
            low, center, high = np.quantile(values, [0.25, 0.5, 0.75])
            centers.append(center)
            scales.append(high - low or values[-1] / 2 - values[0] / 2 or 1.0)
            missing.append(np.isnan(column).any())
            sample = values[:: len(values) // 2000 + 1]
            self.edges_.append(edges := _bin_edges(values, self.n_bins))
            self.ramp_means_.append(_bin_outputs(sample, edges).mean(axis=0))
        self.center_, self.scale_ = np.array(centers), np.array(scales)
        self.has_missing_ = np.array(missing, bool)
        self.n_features_out_ = len(missing) + int(sum(missing)) + sum(map(len, self.ramp_means_))
        return self


class PiecewiseColumns:
    """A fitted encoder as arrays with an entry for each output, so that all are made at once.

    An output is clip((x − origin) / unit, low, high) × height − mean, for its source's x.
    """

    def __init__(self, encoder: PiecewiseLinearEncoder) -> None:
        bins = np.array([len(means) for means in encoder.ramp_means_], np.intp)
        widths = 1 + bins + encoder.has_missing_
        self.source = np.repeat(np.arange(len(widths)), widths)
        self.values = values = np.cumsum(widths) - widths
        self.when_missing = np.zeros(len(self.source))
        self.when_missing[(values + widths - 1)[encoder.has_missing_]] = 1
        # An indicator keeps these, and so is 0 wherever its source is known.
        self.origin, self.low, self.high, self.mean = np.zeros((4, len(self.source)))
        self.unit, self.height = np.ones((2, len(self.source)))
        self.origin[values], self.unit[values] = encoder.center_, encoder.scale_
        self.low[values], self.high[values] = -_FARTHEST, _FARTHEST
        for first, edges, means in zip(
            values + 1, encoder.edges_, encoder.ramp_means_, strict=True
        ):
            own = slice(first, first + len(means))
            with np.errstate(over="ignore"):
                self.origin[own], self.unit[own] = edges[:-1], np.diff(edges)
            self.high[own], self.height[own], self.mean[own] = 1, bin_height(len(means)), means

    def write(self, X: np.ndarray, out: np.ndarray) -> None:
        step = max(_CELLS_IN_CACHE // max(len(self.source), 1), 1)
        with np.errstate(over="ignore"):
            for start in range(0, len(X), step):
                rows = slice(start, start + step)
                out[rows] = self._encoded(np.ascontiguousarray(X[rows], np.float64))

    def _encoded(self, X: np.ndarray) -> np.ndarray:
        cells = X.take(self.source, axis=1)
        cells -= self.origin
        cells /= self.unit
        np.maximum(cells, self.low, out=cells)
        np.minimum(cells, self.high, out=cells)
        cells *= self.height
        cells -= self.mean
        z = cells.take(self.values, axis=1)
        cells[:, self.values] = z / np.sqrt(1 + np.square(z / SOFT_LIMIT))
        if (missing := np.isnan(X)).any():
            np.copyto(cells, self.when_missing, where=missing.take(self.source, axis=1))
        return cells


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows whose temporaries stay small."""
    step = max(_CELLS_A_BLOCK // max(width, 1), 1024)
    return (slice(start, start + step) for start in range(0, rows, step))


def known_sample(column: np.ndarray) -> np.ndarray:
    """Enough of a column's values to estimate from, in float64; a zero if it has none."""
    values = column[~np.isnan(column)]
    if len(values) > _FIT_ROWS:
        # A stride could fall in step with a period in the rows; the extremes keep rare values.
        drawn = np.random.default_rng(0).integers(len(values), size=_FIT_ROWS)
        values = np.append(values[drawn], [values.min(), values.max()])
    return values.astype(np.float64) if len(values) else np.zeros(1)


def _bin_edges(ordered: np.ndarray, n_bins: int) -> np.ndarray:
    distinct = np.unique(ordered)
    if len(distinct) <= 2:
        return distinct[:1]
    if len(distinct) <= n_bins + 1:
        return distinct
    # Alternate levels, or the two halves would coincide for a feature without ties.
    levels = np.linspace(0, 1, n_bins + 1)
    of_values = ordered[np.rint(levels[1::2] * (len(ordered) - 1)).astype(int)]
    of_distinct = distinct[np.rint(levels[::2] * (len(distinct) - 1)).astype(int)]
    return np.unique(np.concatenate([of_values, of_distinct]))


def _bin_outputs(column: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = column[:, None] - edges[:-1]
    bins /= np.diff(edges)
    np.clip(bins, 0, 1, out=bins)
    bins *= bin_height(bins.shape[1])
    return bins


def bin_height(bins: int) -> float:
    """The height of each bin, at which a feature's weight does not grow with their number."""
    return float(min(1, (_BINS_AT_FULL_HEIGHT / max(bins, 1)) ** 0.5))
