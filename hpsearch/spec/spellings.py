"""Settings that were written elsewhere, as in a CSV file or by Optuna, in the terms of a space."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from hpsearch.spec.dimensions import Choices, Range, canonical, exact, is_number, label
from hpsearch.spec.space import Params, Space

_BETWEEN_SIZES = re.compile(r"(?<=\d)\s*[,x ]\s*(?=\d)")


def as_settings(space: Space, given: Mapping[str, Any]) -> Params:
    """The values as the space spells them, without those that a condition makes inactive.

    A value or a name that the space does not know stays as it is.
    """
    known = space.dimensions
    params = {n: _spelt(known[n], each) if n in known else each for n, each in given.items()}

    def is_ruled_out(name: str) -> bool:
        parents = known[name].when.keys() & known.keys() if name in known else set()
        is_decided = name in known and parents <= params.keys()
        return any(map(is_ruled_out, parents)) or (is_decided and not space.is_active(name, params))

    return {name: each for name, each in params.items() if not is_ruled_out(name)}


def means(given: Any, value: Any) -> bool:
    """Whether `given` is a way to write the value, as TRUE is of true, and 64-32 of [64, 32]."""
    if is_number(given) and is_number(value):
        return math.isclose(given, value, rel_tol=1e-12)
    spellings = [exact(value), canonical(value), str(value), str(label(value))]
    text = given if isinstance(given, str) else canonical(given)
    if isinstance(value, bool):
        spellings += [str(int(value)), "yes" if value else "no"]
    return _folded(text) in map(_folded, spellings)


def _spelt(dimension: Range | Choices, given: Any) -> Any:
    if isinstance(dimension, Choices):
        if (at := dimension.position(given)) is not None:
            return dimension.values[at]
        labelled = (each for each in dimension.values if json.dumps(label(each)) == exact(given))
        meant = (each for each in dimension.values if means(given, each))
        return next(labelled, next(meant, given))
    if dimension.has_special and means(given, dimension.special):
        return dimension.special
    if not is_number(given):
        return given
    given = next((end for end in (dimension.low, dimension.high) if means(given, end)), given)
    if dimension.count is None:
        return float(given)
    return dimension.from_unit(dimension.to_unit(given)) if dimension.yields(given) else given


def _folded(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).strip().casefold()
    return _BETWEEN_SIZES.sub("-", plain.strip("()[],"))
