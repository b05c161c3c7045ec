"""Which columns are targets, groups, times and features."""

from dataclasses import dataclass

import pandas as pd

from hpsearch.data.columns.categorical import to_levels
from hpsearch.data.columns.kinds import infer_kind
from hpsearch.data.io.cells import WEAK_MARKERS, Cells, quote_some
from hpsearch.data.io.table import RawTable
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.utils.errors import InputError


@dataclass(frozen=True)
class Roles:
    """Columns, spelled as the table spells them."""

    targets: list[str]
    features: list[str]
    group: str | None
    time: str | None
    kinds: dict[str, str]
    weight: str | None = None


def find_roles(table: RawTable, data: DataSpec, validation: ValidationSpec) -> Roles:
    """Look up every column that the study names."""
    targets = _find_targets(table, data)
    dropped = {table.find(column, "data.drop") for column in data.drop}
    kinds = {table.find(name, f"data.kinds.{name}"): str(kind) for name, kind in data.kinds.items()}
    group = None if validation.group is None else table.find(validation.group, "validation.group")
    time = None if validation.time is None else table.find(validation.time, "validation.time")
    weight = None if data.weight is None else table.find(data.weight, "data.weight")
    uses: dict[str, list[str | None]] = {
        "data.drop": [*dropped],
        "validation.group": [group],
        "validation.time": [time],
        "data.weight": [weight],
    }
    for key, names in uses.items():
        if both := [name for name in targets if name in names]:
            raise InputError(f"column {both[0]!r} is the target. Name another column.", key=key)
    if both := [name for name in targets if name in kinds]:
        raise InputError(
            f"column {both[0]!r} is the target: set `data.task` instead.", "data.kinds"
        )
    if weight in kinds:
        raise InputError(f"column {weight!r} is the weight, and never a feature.", "data.kinds")

    # Held-out groups and counters are never seen in training, but a date's calendar repeats.
    is_date = time is not None and infer_kind(table.columns[time].without(WEAK_MARKERS)) == "date"
    only_split = {group, None if is_date else time} - set(kinds)
    excluded = dropped | only_split | {*targets, weight}
    features = [name for name in table.columns if name not in excluded]
    return Roles(targets, features, group, time, kinds, weight)


def read_groups(cells: Cells) -> pd.Categorical:
    """Each row's group. Rows without one share a group, as they might belong together."""
    return to_levels(cells)


def _find_targets(table: RawTable, data: DataSpec) -> list[str]:
    if data.target is None:
        if table.default_target:
            return table.default_target
        raise InputError(
            f"name the column to predict. The columns are {quote_some(table.columns, 20)}.",
            key="data.target",
        )
    given = data.target if isinstance(data.target, list) else [data.target]
    targets = [table.find(column, "data.target") for column in given]
    if len(set(targets)) < len(targets):
        raise InputError("a column is named twice.", key="data.target")
    return targets
