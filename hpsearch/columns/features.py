"""Choose and type the feature columns of a training table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpsearch.columns.convert import convert, describe_strays, narrow
from hpsearch.columns.drift import MOST_LEVELS, usual_sizes
from hpsearch.columns.kinds import infer_kind, why_useless
from hpsearch.columns.units import column_unit
from hpsearch.columns.warnings import kind_warning
from hpsearch.errors import InputError
from hpsearch.tables.cells import WEAK_MARKERS, Cells, quote_some
from hpsearch.tables.dates import date_style, first_year_around


@dataclass
class Features:
    """The typed columns so far, and what was learnt about them."""

    values: dict[str, Any] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    precise: list[str] = field(default_factory=list)
    date_orders: dict[str, str | None] = field(default_factory=dict)
    first_years: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, list[float]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    fractions: list[str] = field(default_factory=list)
    levels: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, name: str, cells: Cells, given_kind: str | None, given_order: str | None) -> None:
        """Type one column, and keep it unless it is useless and its kind was not given."""
        cells = cells.without(WEAK_MARKERS)
        kind = given_kind or infer_kind(cells)
        style = date_style(name, cells.texts, given_order) if kind == "date" else None
        values, strays = convert(name, kind, cells, style)
        if given_kind and strays and strays.total() == cells.present().sum():
            raise InputError(
                f"no cell of column {name!r} can be read as {kind}: {quote_some(strays)}.",
                key=f"data.kinds.{name}",
            )
        if strays:
            self.warnings.append(describe_strays(name, kind, strays))
        if not given_kind and (reason := why_useless(name, kind, values)):
            self.left_out[name] = reason
            return
        if not given_kind and (warning := kind_warning(name, kind, cells, values)):
            self.warnings.append(warning)
        if style:
            self.date_orders[name], self.first_years[name] = style.order, first_year_around(values)
        elif kind == "numeric":
            self.sizes[name] = usual_sizes(values)
            self.units[name] = column_unit(cells)
            if not (self.units[name] or (np.abs(values) > 1).any()):
                self.fractions.append(name)
        elif kind == "categorical" and len(values.categories) <= MOST_LEVELS:
            self.levels[name] = values.categories.tolist()
        if kind == "numeric" and _needs_float64(values):
            self.precise.append(name)
        elif kind == "numeric":
            values = narrow(values)
        self.kinds[name], self.values[name] = kind, values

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


def _needs_float64(values: np.ndarray) -> bool:
    """Whether float32 would blur the values, as it does timestamps that lie close together."""
    sample = values[:: len(values) // 10_000 + 1]
    sample = sample[~np.isnan(sample)]
    if not len(sample):
        return False
    return bool(np.abs(narrow(sample) - sample).max() > 1e-5 * np.ptp(sample / 2))
