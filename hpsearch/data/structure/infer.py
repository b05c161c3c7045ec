"""Deciding how a table is split, where the study does not say, and carrying the decision out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from hpsearch.data.encoders.cross_fitting import scaled_targets
from hpsearch.data.io.cells import quote_some
from hpsearch.data.rows import Rows
from hpsearch.data.splits import Split
from hpsearch.data.structure import time_axis
from hpsearch.data.structure.entities import (
    entities_of,
    find_ids,
    find_key,
    find_measures,
    find_parts,
    is_named_as_id,
    is_serial,
)
from hpsearch.data.structure.id_parts import part_of
from hpsearch.data.structure.near import linked
from hpsearch.data.structure.repeats import (
    Column,
    are_coincidences,
    are_repeats,
    are_too_even,
    as_numbers,
    sets_of,
)
from hpsearch.spec.data import ValidationSpec
from hpsearch.spec.resolved import InferredSplit
from hpsearch.utils.errors import InputError

_FEWEST_ROWS, _FEWEST_GROUPS = 30, 15
_FEWEST_COPIES = 5
_COPIES_OF_ALL, _COPIES_OF_A_CLASS = 0.01, 0.1
_MOST_ROWS_A_SET = 12
_RESAMPLED = 1.25
"""The ratio between two classes' rows for each distinct row that shows resampling."""
_LARGEST_GROUP = 0.2
_GROUPS_A_CLASS = 4
_MOST_ROWS_CONFINED = 0.05
_MOST_ROWS_LOST = 0.1
_MOST_DATES = 2


@dataclass(frozen=True, eq=False)
class Evidence:
    """A table's rows. Those of a test file, if there is one, come last."""

    rows: Rows
    features: dict[str, Column]
    others: dict[str, Column]
    """The columns that are dropped or left out, which may still hold an ID or a date."""
    kept: set[str]
    """The features that stay even as IDs, since the study gives their kind."""
    worded: set[str]
    """The features that are read as text, from which a model can learn more than who is who."""
    is_test: np.ndarray
    """Which rows are the test file's."""
    split: Callable[[Rows], Split]
    """The test split that rows with these groups and times would get."""

    @cached_property
    def columns(self) -> dict[str, Column]:
        return self.features | self.others

    @cached_property
    def row(self) -> list[Column]:
        """What a copy has in common with its original."""
        return [*self.features.values(), *self.rows.y.reshape(len(self.rows), -1).T]

    @cached_property
    def sets(self) -> np.ndarray:
        return sets_of(self.row)

    @cached_property
    def has_classes(self) -> bool:
        return self.rows.y.dtype.kind == "i"


def infer_split(
    table: Evidence, validation: ValidationSpec, are_images: bool, earlier: InferredSplit
) -> InferredSplit:
    """What the splits must respect. Nothing is inferred that would leave a split unusable.

    `earlier` is that of the run that is refitted. Fewer rows may not show what it found.
    """
    found = InferredSplit()
    if table.rows.labelled.sum() < _FEWEST_ROWS:
        return found
    steps = {"copies": _copies, "entity": _entities} if validation.infers("group") else {}
    if validation.infers("time") and validation.shuffle and not are_images:
        steps["time"] = _times
    for key, step in steps.items():
        candidates = chain(step(table, found), _as_before(table, found, earlier, key))
        found = next((each for each in candidates if _is_usable(table, each)), found)
    return found


def _as_before(
    table: Evidence, found: InferredSplit, earlier: InferredSplit, key: str
) -> Iterator[InferredSplit]:
    if key == "entity" and earlier.entity and table.columns.keys() >= set(earlier.entity):
        reason = f"rows are grouped by {quote_some(earlier.entity, 4)}, as in the earlier run"
        yield found.adding(key, earlier.entity, reason, entity_by=earlier.entity_by)
    if key == "time" and earlier.time in table.columns:
        reason = f"rows are split in time, by {earlier.time!r}, as in the earlier run"
        yield found.adding(key, earlier.time, reason)


def arranged(table: Evidence, inferred: InferredSplit) -> tuple[Rows, np.ndarray]:
    """The rows with their groups and times, and which of them are used."""
    rows, used, links = table.rows, np.ones(len(table.rows), bool), []
    if inferred.time in table.columns:
        rows = replace(rows, times=(times := as_numbers(table.columns[inferred.time])))
        used &= ~np.isnan(times)
    if inferred.copies:
        sets = _copies_of(table, rows)
        used &= table.is_test | ~np.isin(sets, sets[table.is_test])
        if are_repeats(sets[used]).any():
            links.append(sets)
    if key := [table.columns[name] for name in inferred.entity if name in table.columns]:
        links.append(entities_of(key, inferred.entity_by))
    return replace(rows, groups=joined(*links)) if links else rows, used


def unscored(table: Evidence, rows: Rows, inferred: InferredSplit) -> np.ndarray:
    """The rows that would not count as test rows. New rows come in the classes' own shares."""
    if inferred.copies != "resampled":
        return np.zeros(len(rows), bool)
    return are_repeats(_copies_of(table, rows))


def _copies_of(table: Evidence, rows: Rows) -> np.ndarray:
    """Each row's set of copies. Equal rows of different times are different events."""
    return table.sets if rows.times is None else sets_of([table.sets, rows.times])


def joined(one: np.ndarray, other: np.ndarray | None = None) -> np.ndarray:
    """The smallest groups that divide no group of either."""
    if other is None:
        return one
    size = 4 * len(one)
    return np.asarray(pd.factorize(linked(one, other + size // 2, size)[one])[0])


def _copies(table: Evidence, found: InferredSplit) -> Iterator[InferredSplit]:
    rows = table.rows
    is_copy = are_repeats(table.sets) & rows.labelled
    count = int(is_copy.sum())
    if count < _FEWEST_COPIES or len(rows) > _MOST_ROWS_A_SET * (len(rows) - count):
        return  # So few distinct rows are a look-up table.
    strata = (rows.y if table.has_classes else np.zeros(len(rows), int)).clip(0)
    sizes, copies = np.bincount(strata, rows.labelled), np.bincount(strata, is_copy)
    in_a_class = (copies >= np.maximum(_COPIES_OF_A_CLASS * sizes, _FEWEST_COPIES)).any()
    in_test = bool(is_copy[table.is_test].sum() > _COPIES_OF_ALL * table.is_test.sum())
    if not (in_a_class or in_test or count >= _COPIES_OF_ALL * len(rows)):
        return
    if not are_too_even(table.sets) and are_coincidences(table.row):
        return
    reason = f"{count:,} rows are copies of others, so they stay on one side of every split"
    # A test file shows the classes' shares itself, and weights may have been set to correct them.
    may_recount = rows.weights is None and not table.is_test.any()
    if may_recount and _are_resampled(sizes, sizes - copies):
        reason += ", and since they swell a rarer class, as resampling does, a test row counts once"
        yield found.adding("copies", "resampled", reason)
    else:
        yield found.adding(
            "copies", "grouped", reason + ", and no copy of a test row trains" * in_test
        )


def _are_resampled(rows: np.ndarray, distinct: np.ndarray) -> bool:
    """Whether copies swell the rarer classes, as they do in a table that was balanced."""
    growth = rows / distinct.clip(1)
    commonest, growth = growth[distinct.argmax()], growth[rows >= _FEWEST_ROWS]
    return bool((growth > _RESAMPLED * commonest).any() and (_RESAMPLED * growth > commonest).all())


def _entities(table: Evidence, found: InferredSplit) -> Iterator[InferredSplit]:
    # Copies would make any column look like an entity's.
    y, distinct = table.rows.y, table.rows.labelled
    if found.copies:
        distinct = distinct & ~are_repeats(table.sets)
    rows = slice(None) if distinct.all() else distinct
    y = y[rows] if table.has_classes else scaled_targets(y[rows])
    columns = {name: column[rows] for name, column in table.columns.items()}
    fixed = "and the target is nearly fixed within each, so each stays on one side of every split"
    ids = find_ids(columns, y)
    named = [*find_parts(columns, y), *((name, "value") for name in ids)]
    # A column that is an entity's ID as it stands says it more plainly than a part of another.
    for name, by in sorted(
        named, key=lambda each: not is_named_as_id(each[0]) or each[0] not in ids
    ):
        column, subject = table.columns[name], repr(name)
        if by != "value":
            column = part_of(column, by)
            subject = f"a part of {name!r}, such as {column.categories[0].strip(' _-./')!r},"
        entities = entities_of([column])
        memorised = [each for each in ids if _is_memorised(table, each, entities)]
        holders = {each for each, how in named if how != "value"} - table.kept - set(memorised)
        memorised += [n for n in table.features if n in holders and _is_within(table, n, entities)]
        if len(memorised) < len(table.features):
            count = len(pd.unique(entities[~pd.isna(column)]))
            reason = f"{subject} names {count:,} entities whose rows repeat, {fixed}"
            yield found.adding("entity", [name], reason, entity_by=by, ids=memorised)
    if key := find_key({name: columns[name] for name in table.features}, y):
        count = len(pd.unique(entities_of([table.columns[name] for name in key])))
        reason = f"{quote_some(key, 4)} repeat together, as if in {count:,} entities, {fixed}"
        yield found.adding("entity", key, reason)
    if key := find_measures({name: columns[name] for name in table.features}, y):
        count = len(pd.unique(entities_of([table.columns[name] for name in key], "near")))
        reason = (
            f"rows are near twins in {quote_some(key, 4)}, as if of {count:,} entities, {fixed}"
        )
        if count < len(table.rows):  # With its copies, the table may be too long to search.
            yield found.adding("entity", key, reason, entity_by="near")


def _is_memorised(table: Evidence, name: str, entities: np.ndarray) -> bool:
    """Whether an ID is a feature that tells nothing of a new entity."""
    if name not in table.features or name in table.kept:
        return False
    is_label = name not in table.worded and is_serial(table.features[name])
    return _is_within(table, name, entities) and (is_label or is_named_as_id(name))


def _is_within(table: Evidence, name: str, entities: np.ndarray) -> bool:
    """Whether each of a feature's values belongs to one entity."""
    own = entities_of([table.features[name]])
    return bool(sets_of([entities, own]).max() < len(pd.unique(own)))


def _times(table: Evidence, found: InferredSplit) -> Iterator[InferredSplit]:
    dates = {
        name: times
        for name, column in table.columns.items()
        if column.dtype.kind == "M" and time_axis.could_be_axis(name, times := as_numbers(column))
    }
    for name in sorted(dates, key=lambda name: -time_axis.sortedness(dates[name]))[:_MOST_DATES]:
        if not _is_usable(table, in_time := found.model_copy(update={"time": name})):
            continue
        # The probe sees only rows that train whatever it decides.
        rows, used = arranged(table, in_time)
        usable = rows.labelled & _sides(table, rows, used)[0]
        usable &= _sides(table, *arranged(table, found))[0]
        if usable.sum() < time_axis.FEWEST_ROWS:
            continue
        features = {n: c for n, c in table.features.items() if n not in [name, *found.ids]}
        probed = np.flatnonzero(usable)
        if ratio := time_axis.later_error(features, rows.y, dates[name], _groups(rows), probed):
            reason = (
                f"a quick model's error is {ratio:.1f} times as large on later rows as on random "
                f"ones, so rows are split in time, by {name!r}"
            )
            if undated := int(np.isnan(dates[name]).sum()):
                reason += f", and the {undated:,} that have no date are left out"
            yield found.adding("time", name, reason)


def _groups(rows: Rows) -> np.ndarray:
    return np.arange(len(rows)) if rows.groups is None else rows.groups


def _sides(table: Evidence, rows: Rows, used: np.ndarray) -> np.ndarray:
    """A mask of the training rows, and one of the test rows."""
    sides, own = np.array([np.zeros_like(used), table.is_test & used]), used & ~table.is_test
    for side, positions in zip(sides, table.split(rows.take(own)), strict=True):
        side[np.flatnonzero(own)[positions]] = True
    return sides


def _is_usable(table: Evidence, inferred: InferredSplit) -> bool:
    """Whether the split has enough groups, loses few rows, and confines no class."""
    rows, used = arranged(table, inferred)
    own, groups = used & ~table.is_test & rows.labelled, _groups(rows)
    times = rows.times if inferred.time else None
    sizes = np.bincount(groups[own], minlength=1)
    if np.count_nonzero(sizes) < _FEWEST_GROUPS or sizes.max() > _LARGEST_GROUP * own.sum():
        return False
    if table.is_test.any():
        # A test file shows what new rows are like: of known entities, say, or of the same period.
        if np.isin(groups[table.is_test], groups[own]).mean() > _MOST_ROWS_LOST:
            return False
        if times is not None and not (times[table.is_test] >= times[own].max()).all():
            return False
    if rows.times is not None:
        try:
            if _sides(table, rows, used).sum() < (1 - _MOST_ROWS_LOST) * used.sum():
                return False
        except InputError:
            return False
    if not table.has_classes:
        return True
    y = rows.y[own]
    counts = np.bincount(y)
    firsts = ~are_repeats(sets_of([y, groups[own]]))
    is_spread = np.bincount(y[firsts]) >= _GROUPS_A_CLASS
    if times is not None:  # The first fold trains on about an eighth, and the test is a fifth.
        first, last = np.quantile(times[own], [1 / 8, 4 / 5])
        for period in (times[own] <= first, times[own] >= last):
            is_spread &= np.bincount(y[period], minlength=len(counts)) > 1
    return bool(is_spread.sum() > 1 and counts[~is_spread].sum() <= _MOST_ROWS_CONFINED * len(y))
