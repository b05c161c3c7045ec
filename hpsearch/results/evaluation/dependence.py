"""Partial dependence: the mean prediction, had every row the same value in one column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hpsearch.data.columns.hashing import are_common
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.swaps import CallTime, Swapper
from hpsearch.results.summary import ColumnEffect
from hpsearch.utils import clock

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


def column_effects(
    swapper: Swapper,
    positions: dict[int, np.ndarray],
    names: Sequence[str],
    timing: CallTime,
    deadline: float,
) -> list[ColumnEffect]:
    """For the first few of `names` that have values to plot, as time allows."""
    dataset, rng, effects = swapper.supervised.dataset, np.random.default_rng(0), []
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
        label, means = _shown(swapper.supervised, np.concatenate(outputs, axis=1).mean(axis=1))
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


def _shown(supervised: SupervisedStudy, means: np.ndarray) -> tuple[str, list[float]]:
    """The first target's prediction: of classes, the positive one or the one that moves most."""
    target, layout = supervised.dataset.target, supervised.metric.outputs
    part, classes = layout.by_target(means)[0], target.classes[0]
    if classes is None:
        return f"predicted {target.names[0]}", part[:, 0].tolist()
    place = np.ptp(part, axis=0).argmax() if target.positive_label is None else target.positive
    return f"{_WORDS[layout.method]} {classes[place]}", part[:, place].tolist()
