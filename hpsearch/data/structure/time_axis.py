"""Whether a date column is a time axis along which later rows are harder to predict."""

import re
from collections.abc import Mapping

import numpy as np

from hpsearch.data.encoders.cross_fitting import scaled_targets
from hpsearch.data.structure.repeats import Column, as_numbers, sample

_NO_AXIS = re.compile(
    r"(?i)birth|b(irth)?day|(^|[\W_])(dob|born|built)($|[\W_])|geburt|geboorte|naissance|nacim|nasci"
)
_HOUR = 3_600_000
_YEAR = 365.2425 * 24 * _HOUR
_MOST_YEARS_UNSORTED = 25
_LARGEST_INSTANT = 0.12
_MOST_UNDATED = 0.05
FEWEST_ROWS, _SHORT = 20, 100
_PROBED_ROWS, _PROBED_COLUMNS, _PROBED_OUTPUTS = 3_000, 30, 8
_STRETCHES = ((0.5, 0.75), (0.75, 1.0))
_CLEARLY_HARDER, _CLEARLY_HARDER_IF_SHORT, _STANDARD_ERRORS = 1.1, 1.25, 3.0


def could_be_axis(name: str, times: np.ndarray) -> bool:
    """Whether nearly every row has a date, there are enough to cut at, and none is of a birth."""
    if _NO_AXIS.search(name) or (is_missing := np.isnan(times)).mean() > _MOST_UNDATED:
        return False
    times = times[~is_missing]
    if np.unique(times, return_counts=True)[1].max() > _LARGEST_INSTANT * len(times):
        return False
    return bool(np.ptp(times) < _MOST_YEARS_UNSORTED * _YEAR or sortedness(times) > 0.8)


def sortedness(times: np.ndarray) -> float:
    """1 where the file runs forwards or backwards in time, and about 0 where it is shuffled."""
    steps = np.sign(np.diff(times[~np.isnan(times)]))
    return float(abs(steps.sum()) / max(np.count_nonzero(steps), 1))


def later_error(
    features: Mapping[str, Column],
    y: np.ndarray,
    times: np.ndarray,
    groups: np.ndarray,
    usable: np.ndarray,
) -> float | None:
    """How many times larger a quick model's error is on later rows, if it is clearly larger.

    A stretch of time is predicted from the rows before it, and from as many rows of which some
    lie within it. Both errors are of the same rows, so a noisier period counts for nothing.
    Only the rows at the positions `usable` are looked at.
    """
    rows = usable[sample(len(usable), _PROBED_ROWS)]
    y, times, groups = scaled_targets(y[rows])[:, :_PROBED_OUTPUTS], times[rows], groups[rows]
    columns = [as_numbers(each[rows]) for each in list(features.values())[:_PROBED_COLUMNS]]
    # Seasons repeat, and the model knows the calendar too.
    columns += [(times - times.min()) / _YEAR, times % _YEAR, times // (24 * _HOUR) % 7]
    X = np.column_stack([*columns, times % (24 * _HOUR)]).clip(-1e30, 1e30)
    X = np.where(np.isnan(X), np.nan_to_num(np.fmin.reduce(X)) - 1, X).astype(np.float32)
    rng, errors = np.random.default_rng(0), []
    distinct, group_of = np.unique(groups, return_inverse=True)
    half = (rng.permutation(len(distinct)) % 2 == 0)[group_of]
    if is_short := len(y) < _SHORT:  # Halves at random could leave a short stretch all in one.
        half = (np.argsort(np.argsort(times[np.unique(groups, return_index=True)[1]])) % 2 == 0)[
            group_of
        ]
    for start, end in np.quantile(times, _STRETCHES):
        within = (times > start) & (times <= end)
        before = (times <= start) & ~np.isin(groups, groups[within])
        if min(before.sum(), (within & half).sum(), (within & ~half).sum()) < (
            2 if is_short else 5
        ):
            return None
        forward, mixed = _errors(X, y, np.flatnonzero(before)), np.zeros(len(y))
        for side in (half, ~half):
            learnt = rng.permutation(np.flatnonzero(before | (within & ~side)))[: before.sum()]
            mixed[side] = _errors(X, y, learnt)[side]
        errors.append(np.array([forward[within], mixed[within]]))
    forward, mixed = np.hstack(errors)
    # Among few rows, the largest squares would be most of the noise.
    excess = np.sqrt(forward) - np.sqrt(mixed) if is_short else forward - mixed
    is_sure = excess.mean() > _STANDARD_ERRORS * excess.std() / np.sqrt(len(excess))
    ratio = float(np.sqrt(forward.mean() / max(mixed.mean(), 1e-9)))
    least = _CLEARLY_HARDER_IF_SHORT if is_short else _CLEARLY_HARDER
    return ratio if is_sure and ratio >= least else None


def _errors(X: np.ndarray, y: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesRegressor

    leaf = 1 if len(y) < _SHORT else 3
    model = ExtraTreesRegressor(16, min_samples_leaf=leaf, max_features=0.5, random_state=0)
    model.fit(X[learnt], y[learnt].squeeze())
    return np.asarray(np.square(model.predict(X).reshape(y.shape) - y).sum(axis=1))
