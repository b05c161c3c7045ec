"""Feature importance: how much worse the validation rows score with each column shuffled.

The columns that matter most also get their partial dependence: the mean prediction, had every row
the same value there. The work is sized by the table's shape, so that every run gives the same. The
clock only cuts it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hpsearch.data.columns.categorical import word_column
from hpsearch.data.columns.hashing import are_common
from hpsearch.final.budget import SWAPPED_ROWS
from hpsearch.final.model import OutOfFold, random_parts
from hpsearch.final.tasks import Blend
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.summary import ColumnEffect, ColumnImportance
from hpsearch.spec.trial import as_loss
from hpsearch.utils import clock

Swap = tuple[str | None, np.ndarray]
"""A column, and for each row the one that gives it that value. None changes nothing."""
_RUNS = 2
_CELLS = 20_000_000
"""The most cells that are encoded, in all."""
_BLOCK, _LEAST_ROWS, _MOST_ROWS = 100, 200, 3000
_MOST_SHUFFLES = 5
_LEAST_COLUMNS, _MOST_COLUMNS, _MOST_COLUMNS_OF_A_SLOW_METRIC = 5, 100, 30
_PARTS, _PARTS_OF_A_SLOW_METRIC = 20, 8
_SHARE_FOR_PREDICTING = 0.7
_SCREENED_ROWS, _SCREENING_BINS = 1000, 8
_NO_TIME = "There was no time to measure which columns matter."
_FEW_ROWS = "The validation rows are too few to tell which columns matter."
_COLUMNS = 3
_FOLDS, _ROWS_A_FOLD = 3, 40
_QUANTILES = np.linspace(0.02, 0.98, 13)
_LEVELS = 8
_SAMPLE = 5000
_WORDS = {
    "predict_proba": "probability of",
    "decision_function": "margin of",
    "predict": "share predicted as",
}


class CallTime(NamedTuple):
    """What one call of `Swapper.outputs` took."""

    rows: int
    seconds: float

    def of(self, rows: int) -> float:
        """Fewer rows may be no quicker, since much of a call's time can be overhead."""
        return self.seconds * max(rows / self.rows, 1)


@dataclass(frozen=True)
class Swapper:
    """A fold's models on training rows, by position, with one column taken from other rows."""

    study: SupervisedStudy
    blend: Blend

    @property
    def seconds_a_row(self) -> float:
        """An estimate, from what the search measured."""
        predicting = sum(run.result.predict_seconds for run, _ in self.blend)
        return self.study.encode_seconds + predicting

    def outputs(self, fold: int, rows: np.ndarray, swaps: Sequence[Swap]) -> np.ndarray:
        """An array of shape (swaps, rows, outputs). One call for all spares overhead."""
        columns = {}
        for name, column in self.study.dataset.train.X.items():
            sources = [
                donors if own is not None and name in (own, word_column(own)) else rows
                for own, donors in swaps
            ]
            columns[name] = column.array.take(np.concatenate(sources))
        typed = pd.DataFrame(columns, copy=False)
        encoded = {
            family: self.study.of(family).fold_encoders[fold].transform(typed)
            for family in {run.job.family for run, _ in self.blend}
        }
        layout = self.study.metric.outputs
        each = [
            layout.of(run.result.models[run.result.folds.index(fold)], encoded[run.job.family])
            for run, _ in self.blend
        ]
        mean = np.average(each, axis=0, weights=[weight for _, weight in self.blend])
        return mean.reshape(len(swaps), len(rows), -1)


@dataclass(frozen=True)
class FeatureImportance:
    columns: list[ColumnImportance] = field(default_factory=list)
    effects: list[ColumnEffect] = field(default_factory=list)
    note: str = ""
    """What the figures rest on, or why there are none."""


class _Block(NamedTuple):
    fold: int
    rows: np.ndarray
    donors: np.ndarray


def _standing_for(blend: Blend) -> Blend:
    """The heaviest runs. Each of several families has one, with the weight of all its own."""
    heaviest = {run.job.family: run for run, _ in reversed(blend)}
    if len(heaviest) == 1:
        return blend[:_RUNS]
    return [(run, sum(w for r, w in blend if r.job.family == n)) for n, run in heaviest.items()]


def feature_importance(
    study: SupervisedStudy, held: OutOfFold, deadline: float, threshold: float | None = None
) -> FeatureImportance:
    seconds = _SHARE_FOR_PREDICTING * clock.until(deadline)
    if study.dataset.images:
        return FeatureImportance()
    predicted_by = clock.now() + seconds
    swapper, names = Swapper(study, _standing_for(held.blend)), list(study.dataset.schema.kinds)
    width = max(each.fold_encoders[n].width for each in study.each_family for n in held.positions)
    work = min(_CELLS // max(width, 1), SWAPPED_ROWS)
    most = _MOST_COLUMNS if study.metric.is_quick else _MOST_COLUMNS_OF_A_SLOW_METRIC
    count = min(len(names), max(work // _LEAST_ROWS, _LEAST_COLUMNS), most)
    size = min(_BLOCK, max(map(len, held.positions.values())))
    affordable = seconds / max(size * swapper.seconds_a_row, 1e-9) - 1
    if affordable < min(count, _LEAST_COLUMNS):
        return FeatureImportance(note=_NO_TIME)
    if (count := int(min(count, affordable))) < len(names):
        names = _likeliest(study, held, count)

    positions = held.positions
    if study.spec.validation.time is not None:  # The last fold's are most like the model.
        positions = dict([max(positions.items())])
    blocks = _blocks(positions, min(max(work // (count + 1), _BLOCK), _MOST_ROWS))
    outputs, timing = _shuffled(swapper, blocks, names, predicted_by)
    rows = np.concatenate([block.rows for block in blocks[: len(outputs)]])
    judged = [study.metric.judged(each, threshold) for each in np.hstack(outputs)]
    columns = _importances(study, rows, names, np.stack(judged), deadline)
    if columns is None:
        return FeatureImportance(note=_NO_TIME)
    if not columns:
        return FeatureImportance(note=_FEW_ROWS)
    clear = [each.name for each in columns if each.low > 0]
    effects = _column_effects(swapper, positions, clear, timing, deadline)
    return FeatureImportance(columns, effects, _note(study, held, len(np.unique(rows)), len(names)))


def _note(study: SupervisedStudy, held: OutOfFold, rows: int, columns: int) -> str:
    models = ", with models of a sample of the rows" if held.share < 1 else ""
    note = f"Measured on {rows:,} validation rows{models}."
    if columns < (total := len(study.dataset.schema.kinds)):
        note += f" Of {total:,} columns, only the {columns} most related to the predictions were."
    return note


def _blocks(positions: dict[int, np.ndarray], wanted: int) -> list[_Block]:
    """The folds take turns, so the first few are a fair sample. Few rows are shuffled again."""
    rng, turns = np.random.default_rng(0), []
    for shuffle in range(_MOST_SHUFFLES):
        for fold, held in positions.items():
            rows = rng.permutation(held)
            donors = np.roll(rows, 1)
            for start in range(0, min(len(rows), wanted), _BLOCK):
                part = slice(start, start + _BLOCK)
                turns.append(((shuffle, start), _Block(fold, rows[part], donors[part])))
    blocks = [block for _, block in sorted(turns, key=lambda turn: turn[0])]
    return blocks[: np.searchsorted(np.cumsum([len(each.rows) for each in blocks]), wanted) + 1]


def _shuffled(
    swapper: Swapper, blocks: Sequence[_Block], names: Sequence[str], deadline: float
) -> tuple[list[np.ndarray], CallTime]:
    """The outputs of the blocks that there is time for, and what a block took."""
    began, found = clock.now(), []
    for fold, rows, donors in blocks:
        found.append(swapper.outputs(fold, rows, [(name, donors) for name in [None, *names]]))
        if clock.until(deadline) < (clock.now() - began) / len(found):
            break
    return found, CallTime(found[0][..., 0].size, (clock.now() - began) / len(found))


def _importances(
    study: SupervisedStudy,
    rows: np.ndarray,
    names: Sequence[str],
    outputs: np.ndarray,
    deadline: float,
) -> list[ColumnImportance] | None:
    """The importances, or None if time runs out. The first of `outputs` has nothing shuffled.

    The intervals are a grouped jackknife's, which takes a fiftieth of a bootstrap's scorings.
    """
    train, metric = study.dataset.train, study.metric.plain
    units = rows if train.groups is None or not np.ptp(train.groups[rows]) else train.groups[rows]
    parts = random_parts(len(rows), units, _PARTS if metric.is_quick else _PARTS_OF_A_SLOW_METRIC)
    if not (freedom := int(parts.max())):
        return []
    samples = [np.flatnonzero(parts != part) for part in range(-1, freedom + 1)]
    truth, losses = train.y[rows], []
    for each in outputs:
        if clock.now() > deadline:
            return None
        losses.append(
            [_loss(metric, truth[k], each[k], train.weights_at(rows[k])) for k in samples]
        )
    rises = np.array(losses[1:]) - losses[0]
    if not np.isfinite(rises).all():
        return []
    margins = stdtrit(freedom, 0.975) * np.sqrt(freedom * rises[:, 1:].var(axis=1))
    found = [
        ColumnImportance(name=name, importance=rise, low=rise - margin, high=rise + margin)
        for name, rise, margin in zip(names, rises[:, 0], margins, strict=True)
    ]
    return sorted(found, key=lambda column: -column.importance)


def _loss(
    metric: Metric, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None
) -> float:
    try:
        return as_loss(metric.of(truth, outputs, weights), metric.direction)
    except (ValueError, ZeroDivisionError):  # These rows lack a class, or any weight.
        return math.nan


def _likeliest(study: SupervisedStudy, held: OutOfFold, count: int) -> list[str]:
    """The columns whose values say most about the predictions. Text cannot be judged so."""
    schema, positions = study.dataset.schema, held.all_positions
    some = np.random.default_rng(0).permutation(len(positions))[:_SCREENED_ROWS]
    typed, outputs = study.dataset.train.X.iloc[positions[some]], held.outputs[some]
    outputs = (outputs - outputs.mean(axis=0)) / (outputs.std(axis=0) + 1e-12)

    def explained(name: str) -> float:
        if schema.kind_of(name).encoded_as == "text":
            return math.inf
        is_in = _bins(typed[name]) == np.arange(-1, _SCREENING_BINS)[:, None]
        return float((np.square(is_in @ outputs).T / np.maximum(is_in.sum(axis=1), 1)).sum())

    return sorted(schema.kinds, key=explained, reverse=True)[:count]


def _bins(column: pd.Series) -> np.ndarray:
    """Quantiles, or the commonest levels. Missing values and the other levels are -1."""
    if column.dtype.kind not in "fM":
        return pd.Index(column.value_counts().index[:_SCREENING_BINS].tolist()).get_indexer(column)
    ranks = column.rank(method="min").to_numpy() - 1
    return np.nan_to_num(ranks * _SCREENING_BINS // len(column), nan=-1)


def _column_effects(
    swapper: Swapper,
    positions: dict[int, np.ndarray],
    names: Sequence[str],
    timing: CallTime,
    deadline: float,
) -> list[ColumnEffect]:
    """Partial dependence on the first few of `names` that have values to plot, as time allows."""
    dataset, rng, effects = swapper.study.dataset, np.random.default_rng(0), []
    kinds = {name: dataset.schema.kind_of(name).encoded_as for name in names}
    sample = rng.permutation(len(dataset.train))[:_SAMPLE]
    rows = {i: rng.permutation(held)[:_ROWS_A_FOLD] for i, held in positions.items()}
    rows = dict(list(rows.items())[-_FOLDS:])
    for name in [name for name in names if kinds[name] != "text"][:_COLUMNS]:
        column = dataset.train.X[name]
        donors = sample[_typical(column.iloc[sample].reset_index(drop=True))]
        outputs = [
            swapper.outputs(fold, own, [(name, np.full(len(own), each)) for each in donors])
            for fold, own in rows.items()
            if len(donors) > 1 and timing.of(len(donors) * len(own)) < clock.until(deadline)
        ]
        if not outputs:
            continue
        label, means = _shown(swapper.study, np.concatenate(outputs, axis=1).mean(axis=1))
        values = _values(column.iloc[donors], kinds[name])
        effects.append(
            ColumnEffect(name=name, kind=kinds[name], output=label, values=values, means=means)
        )
    return effects


def _typical(column: pd.Series) -> np.ndarray:
    """Rows that hold the column's quantiles, or its commonest levels. A rare one is not named."""
    known = column.dropna()
    if column.dtype.kind not in "fM":
        counts = known.value_counts()
        shown = counts.index[are_common(counts)][:_LEVELS]
        return np.array([(known == level).idxmax() for level in shown], int)
    if known.nunique() > len(_QUANTILES):
        known = known.sort_values(kind="stable").iloc[(_QUANTILES * len(known)).astype(int)]
    return known.drop_duplicates().sort_values().index.to_numpy()


def _values(values: pd.Series, kind: str) -> list[float] | list[str]:
    if kind == "numeric":
        return values.astype(float).tolist()
    if kind == "boolean":
        return ["true" if each else "false" for each in values]
    return [each.isoformat() if kind == "date" else str(each) for each in values]


def _shown(study: SupervisedStudy, means: np.ndarray) -> tuple[str, list[float]]:
    """The first target's prediction: of classes, the positive one or the one that moves most."""
    target, layout = study.dataset.target, study.metric.outputs
    part, classes = layout.by_target(means)[0], target.classes[0]
    if classes is None:
        return f"predicted {target.names[0]}", part[:, 0].tolist()
    place = np.ptp(part, axis=0).argmax() if target.positive_label is None else target.positive
    return f"{_WORDS[layout.method]} {classes[place]}", part[:, place].tolist()
