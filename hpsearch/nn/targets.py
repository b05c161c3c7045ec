"""From targets and weights as users give them to the numbers that the heads read."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

# The head that each `loss` puts on a target of classes.
CLASS_HEADS = {
    "log_loss": "softmax",
    "binary_cross_entropy": "logistic_entropy",
    "squared_error": "logistic_squares",
}


def to_probabilities(outputs: np.ndarray, kind: str) -> np.ndarray:
    """Logistic units know nothing of each other, so their outputs are scaled to sum to 1."""
    return outputs if kind == "softmax" else outputs / outputs.sum(axis=1, keepdims=True)


def plain_labels(y: Any) -> Any:
    """One pandas column without gaps as an array. scikit-learn makes floats of nullable types."""
    if getattr(y, "ndim", 1) == 2 and hasattr(y, "iloc") and y.shape[1] == 1:
        return np.asarray(plain_labels(y.iloc[:, 0]))[:, None] if y.notna().all(axis=None) else y
    if hasattr(y, "isna") and y.ndim == 1 and not y.isna().any():
        return np.asarray(y)
    return y


def class_indices(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position in the sorted `classes`."""
    try:
        positions = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        unknown = labels[classes[positions] != labels]
    except TypeError:  # Text among numbers, or the reverse.
        unknown = labels
    if len(unknown):
        raise ValueError(
            f"The label {unknown.tolist()[0]!r} is not among the classes that the network was "
            f"started with: {np.array2string(classes, threshold=20)}."
        )
    return positions


def mean_and_scale(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean and standard deviation around gaps. A constant has scale 1."""
    known = ~np.isnan(values) & (weights > 0)
    if not known.any():
        raise ValueError("A numeric target has no value to learn from.")
    values, weights = values[known], weights[known]
    if values.min() == values.max():
        return float(values[0]), 1.0
    mean = np.average(values, weights=weights)
    reach = np.abs(values - mean).max()  # Divided out, so that the squares cannot overflow.
    variance = np.average(((values - mean) / reach) ** 2, weights=weights)
    return float(mean), float(reach * np.sqrt(variance))


def check_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({rows},).")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    return weights / weights.max()
