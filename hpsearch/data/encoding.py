"""Typed columns as a model's inputs. Class paths and fitted attributes are a stored format."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hpsearch.columns.base import MOST_LEVELS
from hpsearch.columns.numeric import FLOAT32_MAX
from hpsearch.data.cross_fitting import CrossFit
from hpsearch.data.piecewise import PiecewiseLinearEncoder, known_sample, row_blocks
from hpsearch.data.rows import Rows
from hpsearch.data.schema import Schema
from hpsearch.data.sparse_encoding import SparseEncoder, repeats
from hpsearch.data.steps import find_steps
from hpsearch.tables.limits import check_encoded_size

_STANDARD_LIMIT = 100.0
_CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
_CALENDAR = ("elapsed", "month", "day", "day_of_week", "hour")


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn rows typed by `schema` into a dense float32 array of `width` columns.

    Parameters
    ----------
    schema : Schema
    numeric : {"standard", "piecewise", "none"}
        How numbers, booleans and the parts of dates are encoded. Given targets, "piecewise" adds
        a column for each threshold at which they jump.
    n_bins : int
        See `PiecewiseLinearEncoder`.
    max_levels : int
        A column's commonest levels are told apart, up to this many. The others, those seen only
        once and those never seen share one code. See `SparseEncoder` for text and many levels.
    keep_missing : bool
        Leave gaps as NaN, for models that handle them. Not with piecewise or one-hot columns.
    """

    sparse_: SparseEncoder | None = None
    """None for a table without text or many levels, and in models of format 1."""

    def __init__(
        self,
        schema: Schema,
        numeric: str = "standard",
        n_bins: int = 24,
        max_levels: int = MOST_LEVELS,
        keep_missing: bool = False,
    ) -> None:
        self.schema = schema
        self.numeric = numeric
        self.n_bins = n_bins
        self.max_levels = max_levels
        self.keep_missing = keep_missing

    @property
    def width(self) -> int:
        """The number of output columns."""
        return self.width_

    @property
    def is_ramp(self) -> np.ndarray | None:
        """Which output columns a plainer model goes without, if any.

        They are ramps and steps, and what the scores of text and many levels sum up.
        """
        flags, end = np.zeros(self.width_, bool), self._plain_width
        steps = end - sum(len(thresholds) for thresholds, _ in self.steps_)
        if self.numeric == "piecewise":
            flags[: self.numeric_width_] = self.piecewise_._is_ramp()
            flags[steps:end] = True
        if self.sparse_ and self.sparse_.outputs:
            flags[end : end + self.sparse_.components] = True
            flags[:end] |= self._is_repeated_level()
        return flags if flags.any() else None

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn from training rows and their encoded targets. To encode those rows, use `learn`."""
        if y is not None and self._has_sparse_columns:
            self.learn(Rows(X, y))
            return self
        self._fit_plain(X, y)
        if self._has_sparse_columns:
            self._add_sparse(Rows(X, np.zeros(len(X))), None)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> np.ndarray:
        """Given targets, this is `learn`."""
        return self.fit(X).transform(X) if y is None else self.learn(Rows(X, y))

    def learn(self, rows: Rows, rows_in_all: int = 0) -> np.ndarray:
        """Fit to training rows, and encode them for a model to learn from, by cross-fitting.

        `rows_in_all` will be held at this width, and too many are refused before any is encoded.
        """
        self._fit_plain(rows.X, rows.y)
        if not self._has_sparse_columns:
            check_encoded_size(rows_in_all, self.width_)
            return self.transform(rows.X)
        sparse = self._add_sparse(rows, fit := CrossFit.of(rows))
        check_encoded_size(rows_in_all, self.width_)
        out, sample = self._with_plain(rows.X), sparse.sample(self.schema, rows)
        out[:, self._plain_width :] = sparse.learn(rows.X, self._linear_inputs(out), fit, sample)
        return out

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        """Numbers first, then the cycles of dates, categories, steps, and text and many levels."""
        check_is_fitted(self)
        out = self._with_plain(X)
        if self.sparse_ and len(X):
            out[:, self._plain_width :] = self.sparse_.encode(X, self._linear_inputs(out))
        return out

    @property
    def _has_sparse_columns(self) -> bool:
        return bool(self.schema.text or self.schema.many_levels)

    @property
    def _plain_width(self) -> int:
        return self.width_ - (self.sparse_.width if self.sparse_ else 0)

    def _add_sparse(self, rows: Rows, fit: CrossFit | None) -> SparseEncoder:
        self.sparse_ = SparseEncoder(self.schema, rows, fit)
        self.width_ += self.sparse_.width
        return self.sparse_

    def _is_repeated_level(self) -> np.ndarray:
        """Which plain columns stand for a level that `sparse_` knows too."""
        assert self.sparse_ is not None
        flags = np.zeros(self._plain_width, bool)
        start = self.numeric_width_ + 2 * sum(map(len, self.cycles_.values()))
        for name, width in self.level_widths_.items():
            flags[start : (start := start + width)] = name in self.sparse_.levels
        return flags

    def _linear_inputs(self, out: np.ndarray) -> np.ndarray:
        flags = self.is_ramp
        plain = out[:, : self._plain_width]
        return plain if flags is None else plain[:, ~flags[: self._plain_width]]

    def _fit_plain(self, X: pd.DataFrame, y: Any) -> None:
        """This allocates nothing large."""
        self.sparse_ = None
        if self.numeric not in ("standard", "piecewise", "none"):
            raise ValueError(f"numeric must be standard, piecewise or none, not {self.numeric!r}")
        self.calendar_ = {name: _varying_parts(X[name]) for name in self._named("date")}
        self.cycles_ = {name: _varying_cycles(parts) for name, parts in self.calendar_.items()}
        self.levels_, self.level_widths_ = {}, {}
        texts = [name for name in self.schema.text if repeats(X[name])]
        for name in self._named("categorical") + texts + self.schema.word_columns:
            self.levels_[name], has_rare = _frequent_levels(X[name], self.max_levels)
            self.level_widths_[name] = len(self.levels_[name]) + has_rare
        self.numeric_width_ = self._fit_numeric(X)
        is_supervised = y is not None and self.numeric == "piecewise"
        found = find_steps(self._numeric_columns(X), y) if is_supervised else []
        self.steps_ = [
            (
                thresholds,
                (known_sample(column)[:, None] > thresholds).mean(axis=0, dtype=np.float32),
            )
            for column, thresholds in zip(self._numeric_columns(X), found, strict=False)
        ]
        others = 2 * sum(map(len, self.cycles_.values())) + sum(map(len, found))
        self.width_: int = self.numeric_width_ + others + sum(self.level_widths_.values())

    def _with_plain(self, X: pd.DataFrame) -> np.ndarray:
        """The output, in which the columns of `sparse_` are still zero."""
        check_encoded_size(len(X), self.width_)
        out = np.zeros((len(X), self.width_), np.float32)
        self._write_numeric(X, out[:, : self.numeric_width_])
        start = self.numeric_width_
        for name, cycles in self.cycles_.items():
            for cycle in cycles:
                angle = 2 * np.pi * _date_part(X[name], "elapsed") / _CYCLES[cycle]
                out[:, start : start + 2] = np.nan_to_num([np.sin(angle), np.cos(angle)]).T
                start += 2
        for name, width in self.level_widths_.items():
            codes = _level_codes(X[name], self.levels_[name])
            rows = np.flatnonzero(codes < width)
            out[rows, start + codes[rows]] = 1
            start += width
        for column, (thresholds, shares) in zip(
            self._numeric_columns(X), self.steps_, strict=False
        ):
            steps = out[:, start : start + len(thresholds)]
            np.subtract(column[:, None] > thresholds, shares, out=steps)
            steps[np.isnan(column)] = 0
            start += len(thresholds)
        return out

    def _named(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.schema.kinds.items() if kind in kinds]

    def _is_plain_images(self) -> bool:
        return self.schema.image_shape is not None and self.numeric == "none"

    def _numeric_columns(self, X: pd.DataFrame) -> Iterator[np.ndarray]:
        for name in self._named("numeric", "boolean"):
            yield X[name].to_numpy()
        for name, parts in self.calendar_.items():
            yield from (_date_part(X[name], part) for part in parts)

    def _fit_numeric(self, X: pd.DataFrame) -> int:
        if self._is_plain_images():
            return len(self.schema.kinds)
        if self.numeric == "piecewise":
            encoder = PiecewiseLinearEncoder(self.n_bins)
            self.piecewise_ = encoder._fit_columns(self._numeric_columns(X))
            return self.piecewise_.n_features_out_
        means, scales, gaps = [], [], []
        for column in self._numeric_columns(X):
            values = known_sample(column)
            size = np.abs(values).max() or 1.0  # so that squares cannot overflow
            means.append((values / size).mean() * size)
            scales.append((values / size).std() * size or 1.0)
            gaps.append(not self.keep_missing and np.isnan(column).any())
        self.mean_, self.scale_ = np.array(means), np.array(scales)
        self.with_gaps_ = np.flatnonzero(gaps)
        return len(means) + len(self.with_gaps_)

    def _write_numeric(self, X: pd.DataFrame, out: np.ndarray) -> None:
        if self._is_plain_images():
            out[:] = X[list(self.schema.kinds)].to_numpy()
            np.copyto(out, 0, where=np.isnan(out))
            return
        columns = list(self._numeric_columns(X))
        for rows in row_blocks(*out.shape) if columns else ():
            block = np.array([column[rows] for column in columns], np.float64).T
            if self.numeric == "piecewise":
                self.piecewise_._write(block, out[rows])
                continue
            missing = np.isnan(block)
            if not self.keep_missing:
                np.copyto(block, self.mean_, where=missing)
            limit = FLOAT32_MAX
            if self.numeric == "standard":
                with np.errstate(over="ignore"):
                    block, limit = (block - self.mean_) / self.scale_, _STANDARD_LIMIT
            out[rows, : len(columns)] = np.clip(block, -limit, limit, out=block)
            out[rows, len(columns) :] = missing[:, self.with_gaps_]


def _date_part(dates: pd.Series, part: str) -> np.ndarray:
    if part == "elapsed":
        return (dates.to_numpy() - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
    if part == "hour":
        return _date_part(dates, "elapsed") % 1 * 24
    return getattr(dates.dt, part).to_numpy(np.float64, na_value=np.nan)


def _varying_parts(dates: pd.Series) -> list[str]:
    known = dates.dropna()
    varying = [part for part in _CALENDAR if len(known) and np.ptp(_date_part(known, part)) > 1e-6]
    return varying or ["elapsed"]


def _varying_cycles(parts: list[str]) -> list[str]:
    needs = {"year": "month", "week": "day_of_week", "day": "hour"}
    return [cycle for cycle, part in needs.items() if part in parts]


def _frequent_levels(column: pd.Series, most: int) -> tuple[list[str | None], bool]:
    """The levels to tell apart, commonest first with None for missing, and if any are left."""
    levels = column.array
    counts = np.bincount(levels.codes.astype(np.intp) + 1)
    kept = [i for i in np.argsort(-counts, kind="stable")[:most] if counts[i] > 1]
    names = [str(levels.categories[i - 1]) if i else None for i in kept]
    return names, bool(counts[kept].sum() < len(column))


def _level_codes(column: pd.Series, levels: list[str | None]) -> np.ndarray:
    """Each row's position among `levels`, or their count for any other."""
    names = column.array.categories
    positions = np.full(len(names) + 1, len(levels))
    named = np.array([i for i, level in enumerate(levels) if level is not None], int)
    found = names.get_indexer([levels[i] for i in named])
    positions[found[found >= 0]] = named[found >= 0]
    if None in levels:
        positions[-1] = levels.index(None)
    return np.asarray(positions[column.array.codes])
