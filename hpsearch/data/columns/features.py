"""Choose and type the feature columns of a training table."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.base import (
    ENOUGH_ROWS,
    FEW_LEVELS,
    MOST_LEVELS,
    ColumnKind,
    ColumnProfile,
    infer_kind,
    kind_named,
)
from hpsearch.data.columns.categorical import (
    find_literals,
    frequent_words,
    look_like_codes,
    split_off_words,
    word_column,
)
from hpsearch.data.columns.hashing import stored_names
from hpsearch.data.columns.numeric import ID_NAME
from hpsearch.data.columns.text import are_mixed_codes, are_names
from hpsearch.data.io.cells import WEAK_MARKERS, Cells, quote_some
from hpsearch.utils.errors import InputError

_MOST_ROWS_MERGED = 0.1


@dataclass
class Features:
    """The typed columns so far, and what was learnt about them."""

    values: dict[str, Any] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, name: str, cells: Cells, given_kind: str | None, given_order: str | None) -> None:
        """Type one column, and keep it unless it is useless and its kind was not given."""
        cells, known = cells.without(WEAK_MARKERS), ColumnProfile(date_order=given_order)
        kind = kind_named(given_kind or infer_kind(cells))
        if not given_kind and kind.name == "categorical" and _is_text(name, cells):
            kind = kind_named("text")
        literals = find_literals(cells) if kind.name == "numeric" and not given_kind else []
        if are_codes := look_like_codes(cells, literals):
            kind = kind_named("categorical")
            self.warnings.append(
                f"Column {name!r} has {literals[0]} beside another spelling of that number, so it "
                "is read as categories. For amounts, set its kind to `numeric` in `data.kinds`."
            )
        values, strays = kind.parse(name, cells, known)
        words = [] if given_kind else frequent_words(cells, values, strays)
        if words and pd.Series(values).nunique() <= FEW_LEVELS:  # They lose little as levels.
            kind, words = kind_named("categorical"), []
            values, strays = kind.parse(name, cells, known)
        elif words:
            cells, levels = split_off_words(cells, words)
            values, strays = kind.parse(name, cells, known)
        if given_kind and strays and strays.total() == cells.present().sum():
            raise InputError(
                f"no cell of column {name!r} can be read as {kind.name}: {quote_some(strays)}.",
                key=f"data.kinds.{name}",
            )
        if strays:
            self.warnings.append(kind.strays_warning(name, strays))
        if words:
            self.values[word_column(name)] = levels
            self.warnings.append(
                f"Column {name!r} is {kind.in_a_sentence}, and its frequent words are learnt as "
                f"levels: {quote_some(words)}. If they mean nothing, add them to `data.missing`."
            )
        elif not given_kind and (reason := _why_useless(name, kind, values)):
            self.left_out[name] = reason
            return
        if not (given_kind or are_codes) and (warning := kind.kind_warning(name, cells, values)):
            self.warnings.append(warning)
        if kind.encoded_as == "categorical" and _has_many_levels(values):
            named = not given_kind and are_names(values.categories)
            known = replace(known, has_many_levels=True, has_named_levels=named)
            self.warnings.append(_many_levels_warning(name, values, named))
        profile = kind.describe(name, cells, values, known)
        words = stored_names(levels.categories, levels.value_counts()) if words else []
        self.profiles[name] = replace(profile, words=words or None, decimal=cells.decimal)
        self.kinds[name], self.values[name] = kind.name, kind.compact(values, profile)

    def remove(self, name: str, reason: str) -> None:
        """Leave out a column that was added, with the warnings about it."""
        for each in (self.values, self.kinds, self.profiles):
            each.pop(name, None)
        self.values.pop(word_column(name), None)
        self.warnings = [text for text in self.warnings if not text.startswith(f"Column {name!r} ")]
        self.left_out[name] = reason

    def left_out_warnings(self) -> list[str]:
        """One warning for each reason to leave columns out."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(name)
        return [
            f"Left out {quote_some(names, 10)}: "
            f"{reason if len(names) == 1 else reason.replace('it ', 'each ', 1)}."
            + (" To keep a column, name it in `data.kinds`." if "looks" in reason else "")
            for reason, names in by_reason.items()
        ]


def _is_text(name: str, cells: Cells) -> bool:
    if cells.present().sum() < ENOUGH_ROWS:
        return False
    if kind_named("text").recognises(cells):
        return True
    if ID_NAME.search(name) or not are_mixed_codes(cells.texts):
        return False
    # Amounts or dates in an unknown spelling have parts too, and are better rewritten.
    return kind_named("categorical").kind_warning(name, cells, None) is None


def _has_many_levels(values: pd.Categorical) -> bool:
    """Whether one input for each level that recurs would leave much untold."""
    levels = len(values.categories)
    return levels > MOST_LEVELS or (
        levels > FEW_LEVELS and _merged_share(values) > _MOST_ROWS_MERGED
    )


def _merged_share(values: pd.Categorical) -> float:
    counts = np.sort(np.bincount(values.codes[values.codes >= 0]))[::-1]
    own = counts[:MOST_LEVELS]
    return float((counts.sum() - own[own > 1].sum()) / len(values))


def _many_levels_warning(name: str, values: pd.Categorical, is_named: bool) -> str:
    return (
        f"Column {name!r} has {len(values.categories):,} levels, and {_merged_share(values):.0%} "
        "of the rows hold one too rare for an input of its own. Levels are therefore also encoded "
        f"by their frequency and their mean target{', and their names as text' * is_named}."
    )


def _why_useless(name: str, kind: ColumnKind, values: Any) -> str | None:
    present = values[~pd.isna(values)]
    if not len(present):
        return "it is empty"
    # One value beside missing ones still tells rows apart.
    if len(present) == len(values) and (present == present[0]).all():
        return "it is constant"
    return kind.why_useless(name, present) if len(present) >= ENOUGH_ROWS else None
