"""Drift: the columns in which new rows differ from the training rows, by more than chance.

A column is described by the shares of its rows that pass some tests, such as lying above a
quantile. It has drifted if one share has moved both significantly and far enough to matter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from hpsearch.data.columns.hashing import are_common, level_keys
from hpsearch.data.columns.schema import Schema
from hpsearch.data.dataset import Dataset
from hpsearch.data.rows import Rows
from hpsearch.data.target import Target
from hpsearch.results.evaluation.learnt_rows import LearntRows
from hpsearch.results.summary import Record
from hpsearch.spec.dimensions import show

FALSE_ALARMS = 0.02
"""The most that chance names any column, over all the shares of all the columns (Bonferroni)."""
LEAST_EFFECT = 0.15
"""Cohen's h, as from 50% to 57.5%, or from 1% to 3%. With many rows, far less is significant."""
_QUANTILES = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_BUCKETS = 8
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 10_000, 1000, 1_000_000
_LEAST_ROWS_PAST_AN_EDGE = 10
"""An edge is a cell's value, and an extreme one would single its row out."""


class Drift(Record):
    column: str
    evidence: str


@dataclass(frozen=True)
class Shares:
    """The shares of some rows that pass each test, and how many independent rows they are worth."""

    values: np.ndarray
    rows: float

    def p_values(self, other: Self) -> np.ndarray:
        """Two-sided, by Fisher's exact test, which holds for a few rows and for rare levels."""
        from scipy.stats import hypergeom  # Slow to import.

        n, m = max(round(self.rows), 1), max(round(other.rows), 1)
        ours, theirs = np.rint(self.values * n), np.rint(other.values * m)
        law = n + m, ours + theirs, n
        return 2 * np.minimum(hypergeom.cdf(ours, *law), hypergeom.sf(ours - 1, *law))

    def largest_change(self, new: Self, level: float) -> int | None:
        """The position of the share that has moved most, of those that have drifted."""
        effects = 2 * np.abs(np.arcsin(np.sqrt(new.values)) - np.arcsin(np.sqrt(self.values)))
        if not (are_large := effects >= LEAST_EFFECT).any():
            return None
        moved = np.abs(new.values - self.values) * (are_large & (self.p_values(new) < level))
        return int(moved.argmax()) if moved.any() else None


class ColumnReference(Record):
    """One column of the training rows. It names no rare level, and no extreme value."""

    name: str
    kind: str
    """number, date, text (by its length) or levels."""
    edges: Sequence[float] = ()
    levels: Sequence[str] = ()
    """The common levels. The others are counted in a few buckets, by their hashes."""
    shares: Sequence[float] = ()
    correlation: float = 0.0
    """How alike the rows of one group are, from 0 to 1."""

    @classmethod
    def of(cls, name: str, values: Any, groups: np.ndarray | None) -> Self:
        if isinstance(values, pd.Categorical) and not values.ordered:
            common = values.categories[are_common(values.value_counts())]
            bare = cls(name=name, kind="levels", levels=list(common))
        else:
            kind = {"M": "date", "O": "text"}.get(values.dtype.kind, "number")
            known = (numbers := _numbers(values))[np.isfinite(numbers)]
            least = _LEAST_ROWS_PAST_AN_EDGE / max(len(known), 1)
            quantiles = [each for each in _QUANTILES if min(each, 1 - each) >= least]
            edges = np.quantile(known, quantiles, method="lower") if quantiles else np.empty(0)
            bare = cls(name=name, kind=kind, edges=np.unique(edges).tolist())
        passed = bare.tests(values)
        shares, correlation = passed.mean(axis=0).round(5).tolist(), _correlation(passed, groups)
        return bare.model_copy(update={"shares": shares, "correlation": correlation})

    def tests(self, values: Any) -> np.ndarray:
        """Whether each row passes each test, in the order of `subjects`."""
        if self.kind == "levels":
            places = pd.Index(list(self.levels), dtype=object).get_indexer(values.categories)
            buckets = len(self.levels) + (level_keys(values.categories) % _BUCKETS).astype(int)
            codes = np.append(np.where(places < 0, buckets, places), -1)[values.codes]
            return codes[:, None] == np.arange(-1, len(self.levels) + _BUCKETS)
        numbers = _numbers(values)[:, None]
        return np.hstack([np.isnan(numbers), numbers > self.edges, numbers < self.edges])

    def subjects(self) -> list[str]:
        if self.kind == "levels":
            return ["missing", *map(repr, self.levels), *["some new or rare values"] * _BUCKETS]
        words, edges = ("above", "below"), list(map(show, self.edges))
        if self.kind == "date":
            words = "after", "before"
            edges = [str(np.datetime64(int(each), "ms"))[:10] for each in self.edges]
        if self.kind == "text":
            words, edges = ("over", "under"), [f"{each:.0f} characters" for each in self.edges]
        return ["missing", *(f"{word} {edge}" for word in words for edge in edges)]


class Reference(Record):
    """The record in reference.json: what the training rows were like. It is a stored format."""

    rows: int
    group_size: float = 1.0
    """The size of a row's group, on average over the rows."""
    columns: list[ColumnReference]
    learnt: LearntRows | None = None

    @classmethod
    def of(cls, rows: Rows, schema: Schema, target: Target) -> Self:
        width = 1 + (0 if schema.image_shape else len(schema.kinds))
        most = np.clip(_MOST_CELLS // width, _LEAST_ROWS, _MOST_ROWS)
        rows = rows.without_features() if schema.image_shape else rows
        rows = rows.take(np.random.default_rng(0).permutation(np.flatnonzero(rows.labelled))[:most])
        columns = [
            ColumnReference.of(name, values, rows.groups)
            for name, values in named_columns(rows, schema, target)
        ]
        return cls(rows=len(rows), group_size=_group_size(rows.groups), columns=columns)

    @classmethod
    def of_dataset(cls, dataset: Dataset, learns_test: bool) -> Self:
        """The whole record, of the rows that a run's saved model learns."""
        train, test = dataset.train, dataset.test
        rows = train.followed_by(test) if learns_test and test else train
        learnt = LearntRows.of(train, test, learns_test)
        return cls.of(rows, dataset.schema, dataset.target).model_copy(update={"learnt": learnt})

    def drift(self, new: dict[str, Any], groups: np.ndarray | None) -> list[Drift]:
        """The drifted ones of some `named_columns`. Unknown groups are taken to be as before."""
        level, found = FALSE_ALARMS / sum(len(each.shares) for each in self.columns), []
        size = self.group_size if groups is None else _group_size(groups)
        for column in self.columns:
            passed, alike = column.tests(new[column.name]), column.correlation
            old = Shares(np.array(column.shares), self.rows / (1 + alike * (self.group_size - 1)))
            now = Shares(passed.mean(axis=0), len(passed) / (1 + alike * (size - 1)))
            found += drift_in(column.name, column.subjects(), old, now, level)
        return found


def drift_in(
    column: str, subjects: Sequence[str], old: Shares, new: Shares, level: float
) -> list[Drift]:
    if (i := old.largest_change(new, level)) is None:
        return []
    evidence = f"{subjects[i]} in {new.values[i]:.1%} of the rows, against {old.values[i]:.1%}"
    return [Drift(column=column, evidence=evidence)]


def named_columns(rows: Rows, schema: Schema, target: Target) -> Iterator[tuple[str, Any]]:
    """The targets and the features. One pixel says too little of an image to be a column."""
    targets = rows.y.reshape(len(rows), -1).T
    for name, classes, y in zip(target.names, target.classes, targets, strict=True):
        if classes is None:
            yield name, y
        else:  # A code past the classes is one that training never saw.
            yield name, _levels(y, [*map(str, classes), ""])
    booleans = set(schema.encoded_as("boolean"))
    for name in () if schema.image_shape else schema.kinds:
        values = rows.X[name].values
        yield name, _levels(values, ["false", "true"]) if name in booleans else values


def _levels(codes: np.ndarray, names: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), names)


def _numbers(values: Any) -> np.ndarray:
    if isinstance(values, pd.Categorical):
        return np.append(list(map(len, values.categories)), np.nan)[values.codes]
    if values.dtype.kind == "M":
        return np.where(np.isnat(values), np.nan, values.astype("datetime64[ms]").astype(np.int64))
    return values.astype(np.float64)


def _group_size(groups: np.ndarray | None) -> float:
    if groups is None:
        return 1.0
    return float(np.square(np.unique(groups, return_counts=True)[1]).sum() / len(groups))


def _correlation(passed: np.ndarray, groups: np.ndarray | None) -> float:
    """The largest intraclass correlation of any test, by which a group counts for fewer rows."""
    if groups is None or (size := _group_size(groups)) == 1:
        return 0.0
    residuals = passed - passed.mean(axis=0)
    within = np.square(residuals).sum(axis=0)
    between = np.square(pd.DataFrame(residuals).groupby(groups).sum().to_numpy()).sum(axis=0)
    largest = np.max(between[within > 0] / within[within > 0], initial=1.0)
    return float(min((largest - 1) / (size - 1), 1.0))
