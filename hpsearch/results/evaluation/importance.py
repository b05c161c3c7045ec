"""Which columns matter: how much worse the validation rows score with each one shuffled.

The work is sized by the table's shape, so that every run gives the same. The clock only cuts it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hpsearch.final.budget import SWAPPED_ROWS
from hpsearch.final.plan import PlanContext
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.dependence import column_effects
from hpsearch.results.evaluation.held_out import HeldOut, dealt
from hpsearch.results.evaluation.swaps import CallTime, Swapper
from hpsearch.results.summary import ColumnEffect, ColumnImportance
from hpsearch.spec.trial import as_loss
from hpsearch.utils import clock

_RUNS = 2
_CELLS = 20_000_000
"""The most that are encoded, in all."""
_BLOCK, _LEAST_ROWS, _MOST_ROWS = 100, 200, 3000
_MOST_SHUFFLES = 5
_LEAST_COLUMNS, _MOST_COLUMNS, _MOST_COLUMNS_OF_A_SLOW_METRIC = 5, 100, 30
_PARTS, _PARTS_OF_A_SLOW_METRIC = 20, 8
_SHARE_FOR_PREDICTING = 0.7
_SCREENED_ROWS, _SCREENING_BINS = 1000, 8
_NO_TIME = "There was no time to measure which columns matter."


@dataclass(frozen=True)
class Explanation:
    columns: list[ColumnImportance] = field(default_factory=list)
    effects: list[ColumnEffect] = field(default_factory=list)
    note: str = ""
    """What the figures rest on, or why there are none."""


class _Block(NamedTuple):
    fold: int
    rows: np.ndarray
    donors: np.ndarray


def explain(
    context: PlanContext, held: HeldOut, deadline: float, threshold: float | None = None
) -> Explanation:
    supervised, seconds = context.supervised, _SHARE_FOR_PREDICTING * clock.until(deadline)
    if supervised.dataset.images:
        return Explanation()
    predicted_by = clock.now() + seconds
    swapper, names = Swapper(supervised, held.blend[:_RUNS]), list(supervised.dataset.schema.kinds)
    width = max(supervised.fold_encoders[fold].width for fold in held.positions)
    work = min(_CELLS // max(width, 1), SWAPPED_ROWS)
    most = _MOST_COLUMNS if supervised.metric.is_quick else _MOST_COLUMNS_OF_A_SLOW_METRIC
    count = min(len(names), max(work // _LEAST_ROWS, _LEAST_COLUMNS), most)
    size = min(_BLOCK, max(map(len, held.positions.values())))
    affordable = seconds / max(size * swapper.seconds_a_row, 1e-9) - 1
    if affordable < min(count, _LEAST_COLUMNS):
        return Explanation(note=_NO_TIME)
    if (count := int(min(count, affordable))) < len(names):
        names = _likeliest(supervised, held, count)

    positions = held.positions
    if context.study.spec.validation.time is not None:  # The last fold's are most like the model.
        positions = dict([max(positions.items())])
    blocks = _blocks(positions, min(max(work // (count + 1), _BLOCK), _MOST_ROWS))
    outputs, timing = _shuffled(swapper, blocks, names, predicted_by)
    rows = np.concatenate([block.rows for block in blocks[: len(outputs)]])
    judged = [supervised.metric.judged(each, threshold) for each in np.hstack(outputs)]
    columns = _importances(supervised, rows, names, np.stack(judged), deadline)
    if columns is None:
        return Explanation(note=_NO_TIME)
    if not columns:
        return Explanation(note="The validation rows are too few to tell which columns matter.")
    clear = [each.name for each in columns if each.low > 0]
    effects = column_effects(swapper, positions, clear, timing, deadline)
    return Explanation(columns, effects, _note(supervised, held, len(np.unique(rows)), len(names)))


def _note(supervised: SupervisedStudy, held: HeldOut, rows: int, columns: int) -> str:
    models = ", with models of a sample of the rows" if held.share < 1 else ""
    note = f"Measured on {rows:,} validation rows{models}."
    if columns < (total := len(supervised.dataset.schema.kinds)):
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
    supervised: SupervisedStudy,
    rows: np.ndarray,
    names: Sequence[str],
    outputs: np.ndarray,
    deadline: float,
) -> list[ColumnImportance] | None:
    """None if time runs out. The first of `outputs` has nothing shuffled.

    The intervals are a grouped jackknife's, which takes a fiftieth of a bootstrap's scorings.
    """
    train, metric = supervised.dataset.train, supervised.metric.plain
    units = rows if train.groups is None or not np.ptp(train.groups[rows]) else train.groups[rows]
    parts = dealt(len(rows), units, _PARTS if metric.is_quick else _PARTS_OF_A_SLOW_METRIC)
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


def _likeliest(supervised: SupervisedStudy, held: HeldOut, count: int) -> list[str]:
    """The columns whose values say most about the predictions. Text cannot be judged so."""
    schema, positions = supervised.dataset.schema, held.all_positions
    some = np.random.default_rng(0).permutation(len(positions))[:_SCREENED_ROWS]
    typed, outputs = supervised.dataset.train.X.iloc[positions[some]], held.outputs[some]
    outputs = (outputs - outputs.mean(axis=0)) / (outputs.std(axis=0) + 1e-12)

    def explained(name: str) -> float:
        if schema.kind_of(name).encoded_as == "text":
            return math.inf
        is_in = _bins(typed[name]) == np.arange(-1, _SCREENING_BINS)[:, None]
        return float((np.square(is_in @ outputs).T / np.maximum(is_in.sum(axis=1), 1)).sum())

    return sorted(schema.kinds, key=explained, reverse=True)[:count]


def _bins(column: pd.Series) -> np.ndarray:
    """Quantiles, or the commonest levels. Gaps and the other levels are -1."""
    if column.dtype.kind not in "fM":
        return pd.Index(column.value_counts().index[:_SCREENING_BINS].tolist()).get_indexer(column)
    ranks = column.rank(method="min").to_numpy() - 1
    return np.nan_to_num(ranks * _SCREENING_BINS // len(column), nan=-1)
