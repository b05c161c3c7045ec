"""Typed columns as a model's inputs. Class paths and fitted attributes are a stored format."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hpsearch.data.columns.base import MOST_LEVELS
from hpsearch.data.columns.hashing import hashed
from hpsearch.data.columns.numeric import FLOAT32_MAX
from hpsearch.data.columns.schema import Schema
from hpsearch.data.columns.typed import TypedColumns
from hpsearch.data.encoders.cross_fitting import CrossFit
from hpsearch.data.encoders.layout import InputGroup, InputLayout
from hpsearch.data.encoders.sparse import SparseEncoder, repeats
from hpsearch.data.encoders.steps import find_steps
from hpsearch.data.io.cells import fold
from hpsearch.data.io.limits import check_encoded_size
from hpsearch.data.piecewise import (
    PiecewiseColumns,
    PiecewiseLinearEncoder,
    known_sample,
    row_blocks,
)
from hpsearch.data.rows import Rows

STANDARD_LIMIT, FARTHEST_TIME = 100.0, 1e6
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
_EPOCH, _A_MONDAY = np.datetime64(0, "ms"), np.datetime64("1970-01-05")
_DAY, _MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_CALENDAR = {"elapsed": 0, "month": 358, "day": 28, "day_of_week": 7, "hour": 0.98}
"""The parts of a date, each with the days that cover its cycle, or all but a sliver of it."""


class Lookups(NamedTuple):
    """What a fitted encoder would otherwise work out for each call. It is never stored."""

    numbers: list[str]
    piecewise: PiecewiseColumns | None
    levels: list[tuple[str, dict[str | None, int], int | None]]
    """Each column's name, its levels' outputs or codes, and that of any other level."""
    steps: slice
    step_sources: np.ndarray
    step_thresholds: np.ndarray
    step_shares: np.ndarray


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
        Leave missing values as NaN, for models that take them. Not in piecewise or one-hot columns.
    time : str, optional
        A column of dates or numbers for a `Trend`. The last output is linear in it, from -1 to 1
        over the training rows. A missing time counts as the latest of those.
    trends : sequence of bool
        Whether each target has that trend.
    level_codes : bool
        Encode for trees: a category is one column of codes, and a date has no sines and cosines.
    """

    time: str | None = None
    trends: Sequence[bool] = ()
    level_codes = False
    sparse_: SparseEncoder | None = None
    """The encoder of text and many levels, if the table has any."""

    def __init__(
        self,
        schema: Schema,
        numeric: str = "standard",
        n_bins: int = 24,
        max_levels: int = MOST_LEVELS,
        keep_missing: bool = False,
        time: str | None = None,
        trends: Sequence[bool] = (),
        level_codes: bool = False,
    ) -> None:
        self.schema = schema
        self.numeric = numeric
        self.n_bins = n_bins
        self.max_levels = max_levels
        self.keep_missing = keep_missing
        self.time = time
        self.trends = trends
        self.level_codes = level_codes

    @property
    def width(self) -> int:
        """The number of output columns."""
        return self.width_

    @property
    def layout(self) -> InputLayout:
        """The outputs' groups. Details are bins, steps, and what `sparse_`'s scores sum up."""
        groups = [InputGroup(1)] * self.numeric_width_
        if self.numeric == "piecewise":
            groups, encoder = [], self.piecewise_
            for bins, missing in zip(encoder.ramp_means_, encoder.has_missing_, strict=True):
                groups += [
                    InputGroup(1),
                    InputGroup(len(bins), True, True),
                    InputGroup(int(missing)),
                ]
        groups += [InputGroup(2)] * sum(map(len, self.cycles_.values()))
        sparse = self.sparse_
        summed = sparse.levels if sparse and sparse.outputs else {}
        groups += [
            InputGroup(n, is_detail=name in summed) for name, n in self.level_widths_.items()
        ]
        groups += [InputGroup(len(thresholds), is_detail=True) for thresholds, _ in self.steps_]
        if sparse:
            is_summed = bool(sparse.outputs)
            groups += [
                InputGroup(len(t.centre), is_detail=is_summed) for t in sparse.texts.values()
            ]
            groups += [InputGroup(1)] * (sparse.width - sparse.components)
        groups.append(InputGroup(self._time_width))
        return InputLayout(tuple(group for group in groups if group.size))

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
        """Fit and encode. Given targets, this is `learn`."""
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
        out, sample = self._with_plain(TypedColumns.of(rows.X)), sparse.sample(self.schema, rows)
        out[:, self.sparse_span] = sparse.learn(rows.X, self._linear_inputs(out), fit, sample)
        return out

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        """Encode numbers, cycles of dates, categories, steps, text and many levels, and time."""
        check_is_fitted(self)
        return self.encode(TypedColumns.of(X))

    def encode(self, X: TypedColumns) -> np.ndarray:
        """Encode as `transform` does, without its check."""
        out = self._with_plain(X)
        if self.sparse_ and len(X):
            frame = X.frame_with(self.schema.text + self.schema.many_levels)
            out[:, self.sparse_span] = self.sparse_.encode(frame, self._linear_inputs(out))
        return out

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("lookups", None)
        return state

    @cached_property
    def lookups(self) -> Lookups:
        start, levels = self.numeric_width_ + 2 * sum(map(len, self.cycles_.values())), []
        for name, width in self.level_widths_.items():
            first = 0 if self.level_codes else start
            places = {level: first + i for i, level in enumerate(self.levels_[name])}
            has_other = self.level_codes or width > len(places)
            levels.append((name, places, first + len(places) if has_other else None))
            start += width
        counts = [len(thresholds) for thresholds, _ in self.steps_]
        return Lookups(
            self.schema.encoded_as("numeric", "boolean"),
            PiecewiseColumns(self.piecewise_) if self.numeric == "piecewise" else None,
            levels,
            slice(start, start + sum(counts)),
            np.repeat(np.arange(len(counts)), counts),
            np.array([each for thresholds, _ in self.steps_ for each in thresholds], np.float64),
            np.array([each for _, shares in self.steps_ for each in shares], np.float32),
        )

    @property
    def _has_sparse_columns(self) -> bool:
        return bool(self.schema.text or self.schema.many_levels)

    @property
    def _time_width(self) -> int:
        return int(self.time is not None)

    @property
    def sparse_span(self) -> slice:
        """The outputs of `sparse_`."""
        end = self.width_ - self._time_width
        return slice(end - (self.sparse_.width if self.sparse_ else 0), end)

    @property
    def is_linear(self) -> np.ndarray:
        """Which of the outputs before `sparse_span` its linear model takes."""
        taken = ~self.layout.is_detail[: self.sparse_span.start]
        if self.level_codes:
            taken[self.numeric_width_ : self.lookups.steps.start] = False
        return taken

    def _add_sparse(self, rows: Rows, fit: CrossFit | None) -> SparseEncoder:
        self.sparse_ = SparseEncoder(self.schema, rows, fit)
        self.width_ += self.sparse_.width
        return self.sparse_

    def _linear_inputs(self, out: np.ndarray) -> np.ndarray:
        plain, is_linear = out[:, : self.sparse_span.start], self.is_linear
        return plain if is_linear.all() else plain[:, is_linear]

    def _fit_plain(self, X: pd.DataFrame, y: Any) -> None:
        """Fit all but `sparse_`, and allocate nothing large."""
        self.sparse_ = None
        self.__dict__.pop("lookups", None)
        if self.numeric not in ("standard", "piecewise", "none"):
            raise ValueError(f"numeric must be standard, piecewise or none, not {self.numeric!r}")
        self.calendar_ = {
            name: _varying_parts(X[name].to_numpy(), self.schema.whole_cycles_only)
            for name in self.schema.encoded_as("date")
        }
        cyclic = {} if self.level_codes else self.calendar_
        self.cycles_ = {name: _varying_cycles(parts) for name, parts in cyclic.items()}
        self.levels_, self.level_widths_ = {}, {}
        texts = [name for name in self.schema.text if repeats(X[name])]
        for name in self.schema.encoded_as("categorical") + texts + self.schema.word_columns:
            levels, has_rare = _frequent_levels(X[name], self.max_levels)
            self.levels_[name] = self._as_stored(name, levels)
            self.level_widths_[name] = 1 if self.level_codes else len(levels) + has_rare
        numbers = self.schema.encoded_as("numeric", "boolean")
        columns = partial(self._numeric_columns, TypedColumns.of(X), numbers)
        self.numeric_width_ = self._fit_numeric(columns())
        is_supervised = y is not None and self.numeric == "piecewise"
        found = find_steps(columns(), y) if is_supervised else []
        self.steps_ = [
            (steps, (known_sample(column)[:, None] > steps).mean(axis=0, dtype=np.float32))
            for column, steps in zip(columns(), found, strict=False)
        ]
        others = 2 * sum(map(len, self.cycles_.values())) + sum(map(len, found)) + self._time_width
        if self.time is not None:
            times = known_sample(_as_numbers(X[self.time].to_numpy()))
            self.latest_, self.half_span_ = float(times.max()), float(np.ptp(times)) / 2 or 1.0
        self.width_: int = self.numeric_width_ + others + sum(self.level_widths_.values())

    def _as_stored(self, column: str, levels: list[str | None]) -> list[str | None]:
        """The levels, with each hashed that the schema does not name."""
        named = set(map(fold, self.schema.spellings.get(column, "").split("\n")))
        return [level if level is None or level in named else hashed(level) for level in levels]

    def _with_plain(self, X: TypedColumns) -> np.ndarray:
        """The output, in which the columns of `sparse_` are still zero."""
        check_encoded_size(len(X), self.width_)
        out = np.zeros((len(X), self.width_), np.float32)
        self._write_numeric(X, out)
        start = self.numeric_width_
        for name, cycles in self.cycles_.items():
            for cycle in cycles:
                angle = 2 * np.pi * _date_part(X.values(name), "elapsed") / CYCLES[cycle]
                out[:, start], out[:, start + 1] = np.sin(angle), np.cos(angle)
                out[np.isnan(angle), start : start + 2] = 0
                start += 2
        for column, (name, places, other) in enumerate(self.lookups.levels, start):
            if self.level_codes:
                out[:, column] = X.level_places(name, places, other)
            else:
                X.mark_levels(name, places, other, out)
        if self.time is not None:
            since = (_as_numbers(X.values(self.time)) - self.latest_) / self.half_span_
            out[:, -1] = 1 + np.nan_to_num(since).clip(-FARTHEST_TIME, FARTHEST_TIME)
        return out

    def _is_plain_images(self) -> bool:
        return self.schema.image_shape is not None and self.numeric == "none"

    def _numeric_columns(self, X: TypedColumns, numbers: list[str]) -> Iterator[np.ndarray]:
        """The columns named in `numbers`, and then the parts of dates."""
        yield from map(X.values, numbers)
        for name, parts in self.calendar_.items():
            yield from (_date_part(X.values(name), part) for part in parts)

    def _fit_numeric(self, columns: Iterator[np.ndarray]) -> int:
        if self._is_plain_images():
            return len(self.schema.kinds)
        if self.numeric == "piecewise":
            encoder = PiecewiseLinearEncoder(self.n_bins)
            self.piecewise_ = encoder._fit_columns(columns)
            return self.piecewise_.n_features_out_
        means, scales, missing = [], [], []
        for column in columns:
            values = known_sample(column)
            size = np.abs(values).max() or 1.0  # so that squares cannot overflow
            means.append((values / size).mean() * size)
            scales.append((values / size).std() * size or 1.0)
            missing.append(not self.keep_missing and np.isnan(column).any())
        self.mean_, self.scale_ = np.array(means), np.array(scales)
        self.with_gaps_ = np.flatnonzero(missing)
        return len(means) + len(self.with_gaps_)

    def _write_numeric(self, X: TypedColumns, out: np.ndarray) -> None:
        """The first `numeric_width_` columns of `out`, and the steps."""
        numeric, lookups = out[:, : self.numeric_width_], self.lookups
        if self._is_plain_images():
            numeric[:] = X.frame[list(self.schema.kinds)].to_numpy()
            np.copyto(numeric, 0, where=np.isnan(numeric))
            return
        columns = list(self._numeric_columns(X, lookups.numbers))
        for rows in row_blocks(*numeric.shape) if columns else ():
            block = np.array([column[rows] for column in columns], np.float64).T
            if len(lookups.step_sources):
                sources = block.take(lookups.step_sources, axis=1)
                steps = (sources > lookups.step_thresholds) - lookups.step_shares
                out[rows, lookups.steps] = np.where(np.isnan(sources), 0, steps)
            if lookups.piecewise:
                lookups.piecewise.write(block, numeric[rows])
            else:
                self._write_scaled(block, numeric[rows])

    def _write_scaled(self, block: np.ndarray, out: np.ndarray) -> None:
        missing, limit = np.isnan(block), FLOAT32_MAX
        if not self.keep_missing:
            np.copyto(block, self.mean_, where=missing)
        if self.numeric == "standard":
            with np.errstate(over="ignore"):
                block, limit = (block - self.mean_) / self.scale_, STANDARD_LIMIT
        out[:, : block.shape[1]] = np.clip(block, -limit, limit, out=block)
        out[:, block.shape[1] :] = missing[:, self.with_gaps_]


def _as_numbers(times: np.ndarray) -> np.ndarray:
    return _date_part(times, "elapsed") if times.dtype.kind == "M" else times.astype(float)


def _date_part(dates: np.ndarray, part: str) -> np.ndarray:
    if part == "elapsed":
        return (dates - _EPOCH) / _DAY
    if part == "hour":
        return _date_part(dates, "elapsed") % 1 * 24
    days = dates.astype("datetime64[D]")
    if part == "day_of_week":
        return np.asarray((days - _A_MONDAY) / _DAY % 7)
    months = days.astype("datetime64[M]")
    if part == "day":
        return np.asarray((days - months) / _DAY + 1)
    return np.asarray((months - months.astype("datetime64[Y]")) / _MONTH + 1)


def _varying_parts(dates: np.ndarray, whole_cycles_only: bool) -> list[str]:
    known = dates[~np.isnat(dates)]
    varying = [part for part in _CALENDAR if len(known) and np.ptp(_date_part(known, part)) > 1e-6]
    if whole_cycles_only and varying:
        # Part of a cycle only stands in for the elapsed time, until the cycle starts again.
        days = np.unique(_date_part(known, "elapsed"))
        span = np.ptp(days) + np.median(np.diff(days))
        varying = [part for part in varying if span >= _CALENDAR[part]]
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
