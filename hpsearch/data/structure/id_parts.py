"""IDs that hold an entity's ID as a part, as P003_slice4 holds P003."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hpsearch.data.structure.repeats import Column, sample

PARTS = {
    **{f"first {count}": rf"[\W_]*((?:[^\W_]+[\W_]+){{{count}}})" for count in range(1, 6)},
    "first number": r"(\D*\d+)",
    "last": r".*[\W_]([^\W_]+)$",
}
"""Patterns by name. The names are a stored format."""
_ENDS_IN_A_CODE = re.compile(r"\d[^\W\d_]*[\W_]*$")
_LONGEST = 200
_FEWEST_VALUES, _SCREENED_VALUES = 30, 200
_MOST_BLANKS = 3


def part_of(column: Column, part: str) -> pd.Categorical:
    """That part of each ID, and a missing value where it has none."""
    ids, match = pd.Categorical(column).remove_unused_categories(), re.compile(PARTS[part]).match
    found = [(m := match(str(each)[:_LONGEST])) and m[1] for each in ids.categories.tolist()]
    codes, parts = pd.factorize(np.array(found, object))
    return pd.Categorical.from_codes(np.append(codes, -1)[ids.codes], parts)


def parts_in(column: Column) -> Iterator[str]:
    """The parts that most of a column's values have, unless those are few or are sentences."""
    if not isinstance(column, pd.Categorical) or len(column.categories) < _FEWEST_VALUES:
        return
    some = column.categories[sample(len(column.categories), _SCREENED_VALUES)].tolist()
    if np.mean([each.count(" ") for each in some]) > _MOST_BLANKS:
        return
    for part, pattern in PARTS.items():
        found = [re.match(pattern, each[:_LONGEST]) for each in some]
        if np.mean([bool(m and m[1] != m.string) for m in found]) > 0.5:
            yield part


def are_numbered(parts: pd.Categorical) -> bool:
    """Whether most end in a number or a code, and not in a word."""
    levels = parts.categories.tolist()
    return 2 * sum(bool(_ENDS_IN_A_CODE.search(each)) for each in levels) > len(levels)
