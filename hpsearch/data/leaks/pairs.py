"""Two columns that the target was computed from, or one of which was computed from the target.

A law of nature fits well too, but has noise. So a formula must hold to the last written digit,
and classes must meet at a sharp threshold. Correlations pick the few pairs that are worth trying.
"""

from collections.abc import Callable, Mapping

import numpy as np

from hpsearch.data.leaks.sample import Sample

_SCREENED_ROWS, _FITTED_ROWS = 300, 1000
_CANDIDATES = 8
_MOST_CLASSES = 20
_FEWEST_ROWS, _FEWEST_OF_OTHER_VALUES = 40, 20
_FEWEST_KNOWN = 0.25
_EXACT_ROWS, _MOST_OF_A_VALUE = 0.9, 0.7
_FLOAT32 = 3e-7
_MOST_FROM_ROUNDING = 0.003
"""The error that the columns' own rounding may excuse, as a share of the target."""
_MOST_OF_THE_SPREAD = 0.1
_A_CORRECTION = 0.02
"""A column that adds less than this share of the spread to its partner is not suspected."""
_MISPLACED, _MISPLACED_ALONE = 0.005, 10
_NEAR_A_THRESHOLD, _WIDEST_GAP = 8, 2.5

_Terms = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]
_FORMULAS: list[tuple[str, _Terms, bool]] = [
    # The name, the terms that are weighted and added, and whether they give the logarithm.
    ("a", lambda a, b: [a], False),
    ("b", lambda a, b: [b], False),
    ("sum", lambda a, b: [a, b], False),
    ("product", lambda a, b: [a, b, a * b], False),
    ("ratio", lambda a, b: [a / b], False),
    ("ratio", lambda a, b: [b / a], False),
    ("product", lambda a, b: [np.log(np.abs(a)), np.log(np.abs(b))], True),
]
_WITH_UNLIKE_SIGNS = {"sum": "difference", "product": "ratio"}


@np.errstate(all="ignore")
def formulas(
    columns: Mapping[str, np.ndarray], sample: Sample
) -> list[tuple[str, tuple[str, ...]]]:
    """Each formula's kind and columns. A lone column that is the target in other units is one."""
    if not columns or (sample.has_classes and len(np.unique(sample.y)) > _MOST_CLASSES):
        return []
    names, X = list(columns), np.array(list(columns.values())).T
    found: list[tuple[str, tuple[str, ...]]] = []
    for pair in _candidates(X, sample.y):
        kind, (first, second) = _formula(X[:, pair], sample), (names[i] for i in pair)
        if kind in ("a", "b"):
            found.append(("column", (first if kind == "a" else second,)))
        elif kind and first != second:
            found.append((kind, (first, second)))
    return found


def _formula(pair: np.ndarray, sample: Sample) -> str | None:
    """The name of the formula that gives the target from two columns."""
    is_known = np.isfinite(pair).all(axis=1)
    rows = np.flatnonzero(is_known & sample.independent(pair))
    if len(rows) < _FEWEST_ROWS or is_known.mean() < _FEWEST_KNOWN:
        return None
    rows = rows if sample.has_classes else rows[:_FITTED_ROWS]
    (a, b), y = pair[rows].T, sample.y[rows]
    others = len(y) - np.unique(y, return_counts=True)[1].max()
    if others < _FEWEST_OF_OTHER_VALUES:
        return None
    return _thresholded(a, b, y, others) if sample.has_classes else _computed(a, b, y)


def _candidates(X: np.ndarray, y: np.ndarray) -> list[tuple[int, int]]:
    """The pairs that fit best as a sum, and as a sum of logarithms."""
    if y.dtype.kind == "i":  # As many rows of each class, so that a rare one counts.
        classes = np.unique(y)
        rows = np.concatenate(
            [np.flatnonzero(y == c)[: _SCREENED_ROWS // len(classes)] for c in classes]
        )
        plain = logged = (y[rows, None] == classes).astype(float)
    else:
        rows = np.arange(min(len(y), _SCREENED_ROWS))
        plain, logged = y[rows, None], np.log(np.abs(y[rows, None]))
    return sorted({*_best_pairs(X[rows], plain), *_best_pairs(np.log(np.abs(X[rows])), logged)})


def _best_pairs(X: np.ndarray, Y: np.ndarray) -> list[tuple[int, int]]:
    """The pairs with the highest R², among each column with its best partner."""
    is_known = np.isfinite(Y).all(axis=1)
    X, Y = _standardised(X[is_known]), _standardised(Y[is_known])
    fits = X.T @ Y
    alone = np.square(fits).sum(axis=1)
    # A copy of the target would be every column's best partner, and hide any true pair.
    is_copy = (alone > 1 - 1e-5) & (Y.shape[1] == 1)
    best = {(i, i): np.inf for i in np.flatnonzero(is_copy)[:_CANDIDATES].tolist()}
    X[:, is_copy], fits[is_copy], alone[is_copy] = 0, 0, 0
    for start in range(0, len(alone), 128):  # Blocks that stay in the processor's cache.
        own = slice(start, start + 128)
        between, shared = X[:, own].T @ X[:, start:], fits[own] @ fits[start:].T
        free = 1 - np.square(between)
        both = (alone[own, None] + alone[start:] - 2 * between * shared) / free
        both = np.triu(np.where(free > 1e-9, both, 0), 1)
        for i, j in enumerate(both.argmax(axis=1).tolist()):
            if both[i, j] > 0:
                best[start + i, start + j] = both[i, j]
    return sorted(best, key=lambda pair: -best[pair])[: _CANDIDATES + int(is_copy.sum())]


def _standardised(X: np.ndarray) -> np.ndarray:
    """Centred columns of length 1, with 0 for what is not finite."""
    is_known = np.isfinite(X)
    X = np.where(is_known, X, 0)
    X = np.where(is_known, X - X.sum(axis=0) / is_known.sum(axis=0), 0)
    return np.nan_to_num(X / np.linalg.norm(X, axis=0), posinf=0, neginf=0)


def _computed(a: np.ndarray, b: np.ndarray, y: np.ndarray) -> str | None:
    """The name of the first formula that gives the number `y`, but for rounding."""
    values, counts = np.unique(y, return_counts=True)
    is_telling = y != values[counts.argmax()]  # A usual value, such as 0, is fitted too easily.
    if np.sort(counts)[-2] > _MOST_OF_A_VALUE * is_telling.sum():  # A constant would fit the rest.
        return None
    spread = np.median(np.abs(y - np.median(y))[is_telling])
    a_error, b_error = (_last_digit(x) / 2 + _FLOAT32 * np.abs(x) for x in (a, b))
    own_error = _last_digit(y) + _FLOAT32 * np.abs(y)
    alone = None
    for name, terms, is_logged in _FORMULAS:
        points = (a, b), (a + a_error, b), (a, b + b_error)
        tables = [np.column_stack([*terms(*each), np.ones(len(y))]) for each in points]
        weights = _robust_fit(tables[0], np.log(np.abs(y)) if is_logged else y)
        fit, *moved = (
            np.sign(y) * np.exp(each @ weights) if is_logged else each @ weights for each in tables
        )
        excused = np.fmin(sum(abs(each - fit) for each in moved), _MOST_FROM_ROUNDING * np.abs(y))
        allowed = np.minimum(own_error + excused, _MOST_OF_THE_SPREAD * spread)
        errors = np.abs(y - fit)[is_telling]
        if name in ("a", "b") and (errors <= _A_CORRECTION * spread).mean() >= _EXACT_ROWS:
            alone = name
        if (errors <= allowed[is_telling]).mean() >= _EXACT_ROWS:
            are_unlike = len(weights) == 3 and weights[0] * weights[1] < 0
            return alone or (_WITH_UNLIKE_SIGNS[name] if are_unlike else name)
    return None


def _robust_fit(terms: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares, again and again without the worst rows, which may be mistakes."""
    is_kept = is_finite = np.isfinite(terms).all(axis=1) & np.isfinite(y)
    if is_finite.sum() < _FEWEST_ROWS:
        return np.full(terms.shape[1], np.nan)
    scales = np.abs(terms[is_finite]).max(axis=0).clip(1e-300)
    for _ in range(3):
        weights = np.linalg.lstsq(terms[is_kept] / scales, y[is_kept], rcond=None)[0] / scales
        errors = np.abs(terms @ weights - y)
        is_kept = is_finite & ~(errors > 5 * np.median(errors[is_finite]))
    return np.asarray(weights)


def _last_digit(values: np.ndarray) -> float:
    """The unit of the last decimal place that the values were written with, or 0."""
    for unit in 10.0 ** -np.arange(7):
        if (np.abs(values - np.round(values / unit) * unit) <= _FLOAT32 * np.abs(values)).all():
            return float(unit)
    return 0.0


def _thresholded(a: np.ndarray, b: np.ndarray, y: np.ndarray, others: int) -> str | None:
    """The formula whose ranges are the classes. `others` are the rows outside the commonest one."""
    if min(_misplaced(a, y), _misplaced(b, y)) < max(_MISPLACED_ALONE, 10 * _MISPLACED * others):
        return None
    tried = [("difference", a - b), ("sum", a + b), ("product", a * b)]
    for name, values in [*tried, ("ratio", a / b), ("ratio", b / a)]:
        known = ~np.isnan(values)
        values, codes = np.nan_to_num(values[known], posinf=1e300, neginf=-1e300), y[known]
        is_usable = known.mean() >= _EXACT_ROWS
        if is_usable and _misplaced(values, codes) <= _MISPLACED * others and _abut(values, codes):
            return name
    return None


def _misplaced(values: np.ndarray, y: np.ndarray) -> int:
    """The rows that are outside their class's stretch, in the order of the values."""
    y = y[np.argsort(values, kind="stable")]
    places = np.bincount(y, np.arange(len(y))) / np.bincount(y).clip(1)
    return int((y != y[np.argsort(places[y], kind="stable")]).sum())


def _abut(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether rows are as dense where classes meet as within them. Natural kinds lie apart."""
    distinct, first = np.unique(values, return_index=True)
    gaps, near = np.diff(distinct), _NEAR_A_THRESHOLD
    for place in np.flatnonzero(np.diff(y[first])).tolist():
        at = np.arange(len(gaps)) - place
        beside = gaps[(abs(at) > near / 2) & (abs(at) <= 4 * near)]
        if len(beside) and gaps[abs(at) <= near / 2].mean() > _WIDEST_GAP * beside.mean():
            return False
    return True
