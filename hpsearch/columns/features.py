"""Choose and type the feature columns of a training table."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from hpsearch.columns.base import ENOUGH_ROWS, ColumnKind, ColumnProfile
from hpsearch.columns.kinds import KINDS, infer_kind
from hpsearch.columns.words import are_few, frequent_words, split_off_words, word_column
from hpsearch.errors import InputError
from hpsearch.tables.cells import WEAK_MARKERS, Cells, quote_some


@dataclass
class Features:
    """The typed columns so far, and what was learnt about them."""

    first_format: int
    values: dict[str, Any] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, name: str, cells: Cells, given_kind: str | None, given_order: str | None) -> None:
        """Type one column, and keep it unless it is useless and its kind was not given."""
        cells, known = cells.without(WEAK_MARKERS), ColumnProfile(date_order=given_order)
        kind = KINDS[given_kind or infer_kind(cells, self.first_format)]
        values, strays = kind.parse(name, cells, known)
        may_change = not given_kind and self.first_format > 1
        words = frequent_words(cells, values, strays) if may_change else []
        if words and are_few(values):
            kind, words = KINDS["categorical"], []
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
        if not given_kind and (warning := kind.kind_warning(name, cells, values)):
            self.warnings.append(warning)
        profile = kind.describe(name, cells, values, known)
        self.profiles[name] = replace(profile, words=words or None)
        self.kinds[name], self.values[name] = kind.name, kind.compact(values, profile)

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


def _why_useless(name: str, kind: ColumnKind, values: Any) -> str | None:
    present = values[~pd.isna(values)]
    if not len(present):
        return "it is empty"
    # One value beside gaps still tells rows apart.
    if len(present) == len(values) and (present == present[0]).all():
        return "it is constant"
    return kind.why_useless(name, present) if len(present) >= ENOUGH_ROWS else None
