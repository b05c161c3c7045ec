"""Which rows train and which are held out: stratified, and safe for groups and time."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from hpsearch.data.rows import Rows
from hpsearch.data.target import Target, has_label
from hpsearch.spec.data import ValidationSpec
from hpsearch.utils.errors import InputError

Split = tuple[np.ndarray, np.ndarray]
"""The positions of the training rows and of the held-out rows, each in ascending order."""

_DEFAULT_HOLDOUT = 0.2


def remembered(
    known: dict[str, list[str]], key: str, rows: int, make: Callable[[], list[Split]]
) -> list[Split]:
    """The splits of so many rows that `known` has under `key`. If it has none, it gets `make`'s."""
    if key in known:
        return [_unpacked(text, rows) for text in known[key]]
    splits = make()
    known[key] = [_packed(split, rows) for split in splits]
    return splits


def _packed(split: Split, rows: int) -> str:
    """A bit for each row that is held out, and one for each that is used at all."""
    masks = np.zeros((2, rows), bool)
    masks[1, split[0]] = masks[:, split[1]] = True
    return b64encode(zlib.compress(np.packbits(masks).data, 1)).decode()


def _unpacked(text: str, rows: int) -> Split:
    bits = np.unpackbits(np.frombuffer(zlib.decompress(b64decode(text)), np.uint8), count=2 * rows)
    held, used = bits.reshape(2, rows)
    return np.flatnonzero(used > held), np.flatnonzero(held)


def make_folds(rows: Rows, target: Target, validation: ValidationSpec, seed: int) -> list[Split]:
    """The folds, or the one holdout split. Unlabelled rows only ever train."""
    if validation.folds is None:
        size = validation.holdout or _DEFAULT_HOLDOUT
        return [hold_out(rows, target, size, validation.shuffle, seed, "validation.holdout")]
    folds, labelled = validation.folds, rows.labelled
    if rows.times is not None:
        masks = _time_folds(rows, rows.times, folds)
    else:
        rng = np.random.default_rng([seed, 1]) if validation.shuffle else None
        strata = _strata(rows.y, target)
        if rows.groups is None:
            fold_of = _deal_rows(strata, folds, rng)
        else:
            fold_of = _deal_groups(rows.groups, strata, folds, rng)
        masks = ((fold_of != fold, fold_of == fold) for fold in range(folds))
    return [
        _checked(rows, target, train, held & labelled, f"make {folds} folds", "validation.folds")
        for train, held in masks
    ]


def hold_out(rows: Rows, target: Target, size: float, shuffle: bool, seed: int, key: str) -> Split:
    """Hold out a share of the labelled rows or, if `size` is an int, that many."""
    labelled = rows.labelled
    total = int(labelled.sum())
    count = size if isinstance(size, int) else max(min(round(size * total), total - 1), 1)
    if count >= total:
        raise InputError(f"cannot hold out {count:,} of only {total:,} labelled rows.", key=key)
    rng = np.random.default_rng([seed, 0])
    if rows.times is not None:
        cut = _time_cuts(rows.times[labelled], [total - count])[0]
        train, held = _around(rows, rows.times < cut, rows.times >= cut)
    else:
        strata = _strata(rows.y, target)
        if rows.groups is not None:
            held = _pick_groups(rows.groups, strata, count, rng if shuffle else None)
        elif shuffle:
            held = _pick_rows(strata, count, rng, spare=1)
        else:
            held = labelled & (np.cumsum(labelled) > total - count)
        train = ~held
    return _checked(rows, target, train, held & labelled, f"hold out {count:,} rows", key)


def hide_labels(y: np.ndarray, keep: int, seed: int, target: Target) -> np.ndarray:
    """A copy of `y` in which only `keep` rows, stratified, still have their labels."""
    strata = _strata(y, target)
    hidden = y.copy()
    if keep >= (strata >= 0).sum():
        return hidden
    classes, first = np.unique(strata, return_index=True)
    first = first[classes >= 0]
    if keep < len(first):
        raise InputError(f"keep at least {len(first)} labels, one for each class.", "data.labels")
    rng = np.random.default_rng([seed, 2])
    kept = _pick_rows(strata, keep, rng, spare=0, least=1)
    hidden[~kept] = -1 if y.dtype.kind == "i" else np.nan
    return hidden


def _strata(y: np.ndarray, target: Target) -> np.ndarray:
    """Each row's class in the first class column, 0 if it has none, and -1 if it is unlabelled."""
    if target.task == "classification":
        return y
    column = next((i for i, classes in enumerate(target.classes) if classes is not None), None)
    codes = 0 if column is None else np.nan_to_num(y[:, column] + 1).astype(np.int64)
    return np.where(has_label(y), codes, -1)


def _by_stratum(strata: np.ndarray, rng: np.random.Generator | None) -> list[np.ndarray]:
    """The positions in each stratum, shuffled if there is a generator."""
    order = np.flatnonzero(strata >= 0)
    order = order if rng is None else rng.permutation(order)
    order = order[np.argsort(strata[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)


def _pick_rows(
    strata: np.ndarray, count: int, rng: np.random.Generator, spare: int, least: int = 0
) -> np.ndarray:
    """`count` rows in proportion: at least `least` of each stratum, and never its last `spare`."""
    members = _by_stratum(strata, rng)
    sizes = np.array([len(each) for each in members])
    ideal = sizes * count / sizes.sum()
    quotas = np.clip(ideal.astype(int), least, sizes - spare)
    while quotas.sum() > count:
        quotas[np.where(quotas > least, quotas - ideal, -np.inf).argmax()] -= 1
    while quotas.sum() < min(count, (sizes - spare).sum()):
        quotas[np.where(quotas < sizes - spare, ideal - quotas, -np.inf).argmax()] += 1
    picked = np.zeros(len(strata), bool)
    picked[np.concatenate([each[:n] for each, n in zip(members, quotas, strict=True)])] = True
    return picked


def _deal_rows(strata: np.ndarray, folds: int, rng: np.random.Generator | None) -> np.ndarray:
    """Each row's fold, or -1 for one that always trains, such as the only row of its class."""
    fold_of = np.full(len(strata), -1)
    dealt = 0
    for members in _by_stratum(strata, rng):
        if len(members) > 1:
            fold_of[members] = np.sort((dealt + np.arange(len(members))) % folds)
            dealt += len(members)
    return fold_of


def _group_table(groups: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's group, numbered by first appearance; each group's labelled size and stratum."""
    group_of, distinct = pd.factorize(groups)
    labelled = strata >= 0
    sizes = np.bincount(group_of[labelled], minlength=len(distinct))
    # A group stands for its rarest class, which is the one most in need of spreading.
    commonest_first = np.argsort(-np.bincount(strata[labelled]), kind="stable")
    rarity = np.full(len(distinct), -1)
    np.maximum.at(rarity, group_of[labelled], np.argsort(commonest_first)[strata[labelled]])
    return group_of, sizes, rarity


def _pick_groups(
    groups: np.ndarray, strata: np.ndarray, count: int, rng: np.random.Generator | None
) -> np.ndarray:
    """Whole groups of about `count` rows together: the last ones, unless shuffled."""
    group_of, sizes, rarity = _group_table(groups, strata)
    candidates = np.flatnonzero(sizes)
    picked = np.zeros(len(sizes), bool)
    owed = 0.0
    for members in [candidates[::-1]] if rng is None else _by_stratum(rarity, rng):
        owed += float(sizes[members].sum() * count / sizes.sum())
        for group, size in zip(members.tolist(), sizes[members].tolist(), strict=True):
            if size < 2 * owed:
                picked[group] = True
                owed -= size
            elif rng is None or 2 * owed <= 1:
                break
        if picked[members].all():
            picked[members[-1]] = False
            owed += sizes[members[-1]]
    if not picked.any():
        picked[candidates[-1 if rng is None else sizes[candidates].argmin()]] = True
    return picked[group_of]


def _deal_groups(
    groups: np.ndarray, strata: np.ndarray, folds: int, rng: np.random.Generator | None
) -> np.ndarray:
    """Each row's fold. A group goes to the fold that has least of its stratum."""
    group_of, sizes, rarity = _group_table(groups, strata)
    fold_of = np.full(len(sizes), -1)
    totals = [0] * folds
    for members in _by_stratum(rarity, rng):
        loads = [0] * folds
        for group in members[np.argsort(-sizes[members], kind="stable")].tolist():
            fold_of[group] = fold = min(zip(loads, totals, range(folds), strict=True))[2]
            loads[fold] += int(sizes[group])
            totals[fold] += int(sizes[group])
    return fold_of[group_of]


def _time_cuts(times: np.ndarray, rows_before: list[int]) -> list[float]:
    """Ascending times with about so many rows before each. Equal times stay on one side."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) <= len(rows_before):
        raise InputError(
            f"the rows to split have only {len(distinct)} distinct time(s), and "
            f"{len(rows_before) + 1} are needed. Use a finer time column or fewer folds.",
            key="validation.time",
        )
    before = np.cumsum(counts) - counts
    cuts = [0]
    for i, wanted in enumerate(rows_before):
        nearest = int(np.abs(before - wanted).argmin())
        cuts.append(min(max(nearest, cuts[-1] + 1), len(distinct) - len(rows_before) + i))
    return distinct[cuts[1:]].tolist()


def _time_folds(rows: Rows, times: np.ndarray, folds: int) -> Iterator[Split]:
    """Each fold validates on the next stretch of time, and trains on everything before it."""
    known = times[rows.labelled]
    cuts = _time_cuts(known, [len(known) * (i + 1) // (folds + 1) for i in range(folds)])
    for start, end in pairwise([*cuts, np.inf]):
        yield _around(rows, times < start, (times >= start) & (times < end))


def _around(rows: Rows, before: np.ndarray, after: np.ndarray) -> Split:
    """Masks for the two sides of a time. A group on both sides keeps its rows on only one."""
    if rows.groups is None:
        return before, after
    group_of = np.unique(rows.groups, return_inverse=True)[1]
    early, late = (np.bincount(group_of, side & rows.labelled) for side in (before, after))
    held = (late > 0) & (early == 0)
    both = np.flatnonzero((late > 0) & (early > 0))
    both = both[np.argsort(early[both] / late[both], kind="stable")]
    count = round(len(both) * late[both].sum() / max(late[both].sum() + early[both].sum(), 1))
    if not (early[late == 0] > 0).any():
        count = min(count, len(both) - 1)
    held[both[: max(count, not held.any())]] = True
    return before & ~held[group_of], after & held[group_of]


def _checked(
    rows: Rows, target: Target, train: np.ndarray, held: np.ndarray, wish: str, key: str
) -> Split:
    learnt = rows.y[train & rows.labelled]
    if not held.any() or not len(learnt):
        available = f"{int(rows.labelled.sum()):,} labelled rows"
        if rows.groups is not None:
            available += f" in {len(np.unique(rows.groups)):,} group(s)"
        raise InputError(f"cannot {wish} from {available}. Ask for fewer, or add rows.", key=key)
    if target.task == "classification" and (learnt == learnt[0]).all():
        raise InputError(
            f"cannot {wish}: only one class would be left to train on. The classes follow the "
            "rows' order, groups or times too closely for this split.",
            key=key,
        )
    return np.flatnonzero(train), np.flatnonzero(held)
