"""Entities, such as patients, whose rows repeat and whose target is nearly fixed."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from hpsearch.data.columns.numeric import ID_NAME
from hpsearch.data.structure.id_parts import PARTS, are_numbered, part_of, parts_in
from hpsearch.data.structure.near import MOST_ROWS, near_twins
from hpsearch.data.structure.repeats import (
    Column,
    are_coincidences,
    are_repeats,
    as_numbers,
    sample,
    sets_of,
)

# The rows cannot tell 100 patients with a diagnosis each from 100 products with a category each.
# New rows have new patients and the same products, which only the name says.
_INDIVIDUAL = re.compile(
    r"\b(patient|subject|participant|person|respondent|customer|client|user|member|account|student"
    r"|employee|speaker|author|donor|household|animal|specimen|device|session)s?( name| code)?$"
)
_CATEGORY = re.compile(
    r"\b(product|item|sku|brand|model|make|city|town|county|state|country|region|district|zone"
    r"|neighbou?rhood|zip|zipcode|postcode|postal|species|genus|category|type|class|merchant)\b"
)
_RECORD = re.compile(r"\b(sample|file|image|recording|scan|slide|slice|clip|visit)s?( ?name)?$")
_FEWEST_NAMED, _FEWEST_UNNAMED = 15, 50
_ENTITIES_A_ROW_OF_EACH = 4
_FEWEST_REPEATS, _FEWEST_REPEATS_WITHOUT_ID = 0.02, 0.1
_NEARLY_FIXED = 0.25
"""The most that targets differ within an entity, as a share of how much any two rows' do."""
_FEWEST_DIFFERENCES, _FEWEST_MEASURES = 8, 3
_MOST_COLUMNS, _MOST_WITH_PARTS = 60, 3
_SCREENED_IDS, _COARSER = 8_000, 0.9
_SCREENED_ROWS, _SEARCHED_ROWS, _PROBES = 20_000, 6_000, 150


def is_named_as_id(name: str) -> bool:
    words = _words(name)
    return bool(ID_NAME.search(name) or _INDIVIDUAL.search(words)) and not _CATEGORY.search(words)


def _is_named_as_category(name: str) -> bool:
    return bool(_CATEGORY.search(_words(name))) and not ID_NAME.search(name)


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def entities_of(columns: list[Column], by: str = "value") -> np.ndarray:
    """Each row's entity. A row with none of the values is an entity of its own."""
    if by == "near":
        return near_twins(list(map(as_numbers, columns)))[0]
    if by in PARTS:
        columns = [part_of(each, by) for each in columns]
    sets = sets_of(columns)
    unknown = np.logical_and.reduce([pd.isna(each) for each in columns])
    return np.where(unknown, len(sets) + np.arange(len(sets)), sets)


def find_ids(columns: Mapping[str, Column], y: np.ndarray) -> list[str]:
    """The columns that each name an entity, the one with the fewest entities first.

    `y` has class codes, or a column of scaled numbers for each target.
    """
    names = sorted(columns, key=lambda name: not is_named_as_id(name))[:_MOST_COLUMNS]
    some, counts = sample(len(y), _SCREENED_ROWS), {}
    for name in names:
        column, is_named = columns[name], is_named_as_id(name)
        if _is_named_as_category(name) or not _could_be_id(part := column[some]):
            continue
        if len(some) < len(y) and _variation(entities_of([part]), y[some]) > 2 * _NEARLY_FIXED:
            continue
        entities = entities_of([column])
        if not _are_many(entities, is_named, _FEWEST_REPEATS):
            continue
        known = ~pd.isna(column)
        if _is_fixed(entities[known], y[known], [] if is_named else [column[known]]):
            counts[name] = len(pd.unique(entities))
    # An entity's income or date of birth marks nearly as many entities as its ID does.
    return sorted(counts, key=lambda name: counts[name] * (0.5 if is_named_as_id(name) else 1))


def find_parts(columns: Mapping[str, Column], y: np.ndarray) -> list[tuple[str, str]]:
    """Columns, each with a part of its values that names an entity. The fewest entities first."""
    names = sorted(columns, key=lambda name: not names_records(name))[:_MOST_COLUMNS]
    parts = {name: [*parts_in(columns[name])] for name in names if not _is_named_as_category(name)}
    some, counts = sample(len(y), _SCREENED_IDS), {}
    for name in [name for name in parts if parts[name]][:_MOST_WITH_PARTS]:
        column, is_named = columns[name], names_records(name)
        whole = len(pd.unique(entities_of([column])))
        for part in parts[name]:
            values = part_of(column[some], part)
            # Words, such as a URL's site or a dog's breed, come again in new rows.
            if not (is_named_as_id(name) or are_numbered(values)):
                continue
            if _variation(entities_of([values]), y[some]) > 2 * _NEARLY_FIXED:
                continue
            entities = entities_of([column], part)
            if (
                (count := len(pd.unique(entities))) < _COARSER * whole
                and _are_many(entities, is_named, _FEWEST_REPEATS)
                and _is_fixed(entities, y, [])
            ):
                counts[name, part] = count
    return sorted(counts, key=counts.__getitem__)


def names_records(name: str) -> bool:
    return is_named_as_id(name) or bool(_RECORD.search(_words(name)))


def is_serial(column: Column) -> bool:
    """Whether the values are labels, or numbers that were counted out and not measured."""
    if isinstance(column, pd.Categorical):
        return True
    steps = np.diff(np.unique(column[~np.isnan(column)]))
    return bool(np.median(steps) == steps.min())


def _could_be_id(column: Column) -> bool:
    if isinstance(column, pd.Categorical):
        return len(column.categories) >= _FEWEST_NAMED
    return column.dtype.kind == "f" and not (np.abs(column - np.rint(column)) > 0).any()


def find_key(columns: Mapping[str, Column], y: np.ndarray) -> list[str]:
    """Several columns that repeat together and so mark an entity without an ID, or none."""
    names = list(columns)[:_MOST_COLUMNS]
    for rows in _stretches([columns[name] for name in names], len(y)):
        codes = [pd.factorize(as_numbers(columns[name][rows]))[0] + 1 for name in names]
        key = [names[i] for i in _shared_with_nearest(np.array(codes, np.int16))]
        parts = [columns[name] for name in key]
        if len(key) < 2 or not _are_many(
            entities := entities_of(parts), False, _FEWEST_REPEATS_WITHOUT_ID
        ):
            continue
        # A city's coordinates and population repeat together too.
        levels = [len(pd.unique(columns[name])) for name in key if _is_named_as_category(name)]
        is_category = max(levels, default=0) > 0.9 * len(pd.unique(entities))
        if not is_category and _is_fixed(entities, y, parts) and not are_coincidences(parts):
            return key
    return []


def find_measures(columns: Mapping[str, Column], y: np.ndarray) -> list[str]:
    """The measurements in which an entity's rows are near twins, or none."""
    if len(y) > MOST_ROWS:
        return []
    names = [name for name in list(columns)[:_MOST_COLUMNS] if _is_measured(columns[name])]
    if len(names) < _FEWEST_MEASURES:
        return []
    entities, strangers = near_twins([as_numbers(columns[name]) for name in names])
    if not _are_many(entities, False, _FEWEST_REPEATS_WITHOUT_ID) or not _is_fixed(entities, y, []):
        return []
    # Twins share any target that follows the measurements, but then so do the rows next to them.
    between = _difference(*y[strangers]) / _spread(y)
    return names if between >= max(2 * _variation(entities, y), _NEARLY_FIXED) else []


def _is_measured(column: Column) -> bool:
    return column.dtype.kind == "f" and len(pd.unique(column)) >= _FEWEST_UNNAMED


def _stretches(columns: list[Column], rows: int) -> Iterator[np.ndarray]:
    """Rows that hold whole entities, as a sample at random would not."""
    yield np.arange(min(rows, _SEARCHED_ROWS))
    if rows > _SEARCHED_ROWS:  # In a shuffled file, the finest column that repeats gathers them.
        some = sample(rows, _SCREENED_ROWS)
        distinct = np.array([len(pd.unique(each[some])) for each in columns])
        repeats = len(some) - distinct >= len(some) ** 2 / rows / 4
        values = as_numbers(columns[np.argmax(distinct * repeats)])
        yield np.argpartition(values, _SEARCHED_ROWS)[:_SEARCHED_ROWS]


def _shared_with_nearest(codes: np.ndarray) -> np.ndarray:
    """The columns on which a row nearly always equals the row that is most like it.

    `codes` has a row for each column. Sharing a rare value counts for more than a common one.
    """
    probes = sample(codes.shape[1], _PROBES)
    likeness = np.zeros((len(probes), codes.shape[1]), np.uint16)
    for column in codes:
        bits = np.log2(len(column) / np.bincount(column)[column[probes]])
        likeness += (column[probes, None] == column) * (4 * bits).astype(np.uint8)[:, None]
    likeness[np.arange(len(probes)), probes] = 0
    equal = codes[:, probes] == codes[:, likeness.argmax(axis=1)]
    order = np.argsort(-likeness.max(axis=1).astype(int), kind="stable")
    if (is_copy := equal.all(axis=0)).mean() < 0.8:  # Copies would hide the columns that vary.
        order = order[~is_copy[order]]
    best = order[: len(order) // 3 + 1]  # Some entities have only one row.
    return np.flatnonzero((equal[:, best].mean(axis=1) > 0.95) & (np.ptp(codes, axis=1) > 0))


def _are_many(entities: np.ndarray, is_named: bool, fewest_repeats: float) -> bool:
    """Whether there are many small entities, and not the few large levels of a category."""
    sizes = np.bincount(entities)
    count, rows = np.count_nonzero(sizes), len(entities)
    # The size of a typical row's entity, so that a long tail of rare levels does not count.
    fewest = max(_FEWEST_UNNAMED, _ENTITIES_A_ROW_OF_EACH * sizes[entities].mean())
    return bool(
        count >= (_FEWEST_NAMED if is_named else fewest) and rows - count >= fewest_repeats * rows
    )


def _is_fixed(entities: np.ndarray, y: np.ndarray, columns: list[Column]) -> bool:
    """Whether the target is nearly fixed in an entity, and not by following a numeric column."""
    if (within := _variation(entities, y)) > _NEARLY_FIXED:
        return False
    firsts = np.flatnonzero(~are_repeats(entities))
    firsts = firsts[sample(len(firsts), _SCREENED_ROWS)]
    for column in columns:
        if not isinstance(column, pd.Categorical):
            ordered = y[firsts[np.argsort(column[firsts], kind="stable")]]
            between = _difference(ordered[1:], ordered[:-1]) / _spread(y)
            if between < max(2 * within, _NEARLY_FIXED):
                return False
    return True


def _variation(entities: np.ndarray, y: np.ndarray) -> float:
    """How much the targets of two rows of an entity differ, as a share of any two rows'."""
    order = np.random.default_rng(0).permutation(len(y))  # Neighbours in a file are more alike.
    order = order[pd.Series(entities).duplicated(keep=False).to_numpy()[order]]
    order = order[np.argsort(entities[order])]
    is_pair = entities[order[1:]] == entities[order[:-1]]
    if not is_pair.any() or is_pair.sum() * (spread := _spread(y)) < _FEWEST_DIFFERENCES:
        return np.inf
    return _difference(y[order[1:][is_pair]], y[order[:-1][is_pair]]) / spread


def _spread(y: np.ndarray) -> float:
    if y.dtype.kind == "i":
        return float(1 - np.square(np.bincount(y + 1) / len(y)).sum())
    return float(y.var(axis=0).mean())


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.mean(one != other if one.dtype.kind == "i" else np.square(one - other) / 2))
