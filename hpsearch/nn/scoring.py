"""Scores without scikit-learn's input checks, which can cost more than an epoch.

All take the truth and then the predictions, and greater is better. For classes these are class
indices and an (n, classes) matrix of probabilities; for numbers, two (n, outputs) matrices.
The rows' weights may follow.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.special import entr

RowWeights = np.ndarray | None


class Score(Protocol):
    def __call__(
        self, truth: np.ndarray, predictions: np.ndarray, weights: RowWeights = None, /
    ) -> float: ...


def _mean(values: np.ndarray, weights: RowWeights) -> np.ndarray:
    """The mean over the rows."""
    return values.mean(axis=0) if weights is None else weights @ values / weights.sum()


def _neg_log_loss(truth: np.ndarray, outputs: np.ndarray, weights: RowWeights = None) -> float:
    tiny = np.finfo(outputs.dtype).eps
    given = outputs[np.arange(len(truth)), truth]
    return float(_mean(np.log(given.clip(tiny, 1 - tiny), dtype=np.float64), weights))


def _accuracy(truth: np.ndarray, probabilities: np.ndarray, weights: RowWeights = None) -> float:
    return float(_mean(probabilities.argmax(axis=1) == truth, weights))


def _errors(truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    shape = len(truth), -1
    return np.subtract(truth.reshape(shape), predictions.reshape(shape), dtype=np.float64)


def _neg_mse(truth: np.ndarray, predictions: np.ndarray, weights: RowWeights = None) -> float:
    return -float(_mean(np.square(_errors(truth, predictions)), weights).mean())


def _neg_rmse(truth: np.ndarray, predictions: np.ndarray, weights: RowWeights = None) -> float:
    return -float(np.sqrt(_mean(np.square(_errors(truth, predictions)), weights)).mean())


def _neg_mae(truth: np.ndarray, predictions: np.ndarray, weights: RowWeights = None) -> float:
    return -float(_mean(np.abs(_errors(truth, predictions)), weights).mean())


def _r2(truth: np.ndarray, predictions: np.ndarray, weights: RowWeights = None) -> float:
    if len(truth) < 2:
        return np.nan
    unexplained = _mean(np.square(_errors(truth, predictions)), weights)
    columns = truth.reshape(len(truth), -1).astype(np.float64, copy=False)
    variance = _mean(np.square(columns - _mean(columns, weights)), weights)
    # A constant column scores 1 if it is matched and 0 if not.
    ratio = np.divide(unexplained, variance, out=np.sign(unexplained), where=variance > 0)
    return 1 - float(ratio.mean())


CLASS_SCORES: dict[str, Score] = {"neg_log_loss": _neg_log_loss, "accuracy": _accuracy}
NUMBER_SCORES: dict[str, Score] = {
    "neg_mean_squared_error": _neg_mse,
    "neg_root_mean_squared_error": _neg_rmse,
    "neg_mean_absolute_error": _neg_mae,
    "r2": _r2,
}


def score_function(name: str) -> Score | None:
    """The quick equal of scikit-learn's scorer called `name`, if there is one."""
    return CLASS_SCORES.get(name) or NUMBER_SCORES.get(name)


def is_scorer_name(name: str) -> bool:
    if score_function(name):
        return True
    from sklearn.metrics import get_scorer_names  # Slow to import, and seldom needed.

    return name in get_scorer_names()


def skill(
    truth: np.ndarray,
    outputs: np.ndarray,
    widths: Sequence[int],
    weights: Sequence[float] | None = None,
    row_weights: RowWeights = None,
) -> float:
    """The weighted mean over tasks of 1 − loss / the loss of the best constant prediction.

    That is R² for a numeric task, and 1 − log loss / the labels' entropy for a class task.
    `truth` has a column for each task, with NaN where missing. `outputs` has `widths[task]`
    columns for each: one value, or the classes' probabilities. A task whose labels do not vary is
    left out, and the skill is 0 if all are.
    """
    total = total_weight = 0.0
    start = 0
    for task, width in enumerate(widths):
        known = ~np.isnan(truth[:, task])
        labels, predicted = truth[known, task], outputs[known, start : start + width]
        start += width
        if not len(labels) or labels.min() == labels.max():
            continue
        own = None if row_weights is None else row_weights[known]
        if width == 1:
            value = _r2(labels, predicted, own)
        else:
            labels = labels.astype(np.intp)
            totals = np.bincount(labels, own)
            entropy = entr(totals / totals.sum()).sum()
            value = 1 + _neg_log_loss(labels, predicted, own) / entropy
        weight = 1.0 if weights is None else weights[task]
        total, total_weight = total + weight * value, total_weight + weight
    return float(total / total_weight) if total_weight else 0.0
