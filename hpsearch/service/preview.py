"""How a table's columns are read, and what a study makes of each, for the form that starts one."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from hpsearch.data.columns.features import Features
from hpsearch.data.dataset import Dataset
from hpsearch.data.study_table import read_options, read_source
from hpsearch.spec.data import DataSpec
from hpsearch.utils.errors import InputError

_EXAMPLES, _SAMPLE_ROWS, _EXAMPLE_CHARACTERS = 3, 200, 40
_OVERRULED_BY = {"copies": "group", "entity": "group", "time": "time"}
_TITLES = {"copies": "Copies", "entity": "Entities", "time": "Order in time"}


@dataclass
class Column:
    name: str
    missing: int
    examples: list[str]
    kind: str | None = None
    """The kind that it has unless the study gives one."""
    left_out: str | None = None
    """Why it is no feature unless the study gives it a kind."""
    problem: str | None = None
    """Why it cannot be read."""


@dataclass
class Preview:
    rows: int = 0
    """0 if the file cannot be read."""
    columns: list[Column] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def likely_target(self) -> str | None:
        """The last column that holds numbers or classes."""
        names = [each.name for each in self.columns if each.kind not in (None, "date", "text")]
        return next(reversed(names or [each.name for each in self.columns]), None)


@dataclass
class Suspicion:
    """What was found that changes a score's meaning, and that only the user can judge."""

    title: str
    columns: list[str]
    text: str


def preview(data: DataSpec) -> Preview:
    table = read_source(data, read_options(data))
    columns, features = [], Features()
    for name, cells in table.columns.items():
        examples = pd.Series(cells.take(slice(_SAMPLE_ROWS)).labels()).dropna().unique()
        shown = [str(each)[:_EXAMPLE_CHARACTERS] for each in examples[:_EXAMPLES]]
        columns.append(column := Column(name, int((~cells.present()).sum()), shown))
        try:
            features.add(name, cells, None, data.date_order)
        except InputError as error:
            column.problem = str(error)
        column.kind, column.left_out = features.kinds.get(name), features.left_out.get(name)
        features.values.clear()
    # The page itself shows which row is the header.
    skipped = [each for each in table.skipped if "for the header" not in each]
    warnings = [*table.notes, *skipped, *table.warnings, *features.warnings]
    return Preview(len(table), columns, warnings)


def suspicions(dataset: Dataset) -> list[Suspicion]:
    advice = "Leave it out if it would not be known at the time of prediction."
    found = [Suspicion("Suspected leak", e.suspects, f"{e} {advice}") for e in dataset.leaks]
    inferred = dataset.resolved.inferred
    columns = {"entity": inferred.entity, "time": [str(inferred.time)]}
    for key, reason in inferred.reasons.items():
        text = f"{reason}. To overrule it, set `validation.{_OVERRULED_BY[key]}: none`."
        found.append(Suspicion(_TITLES[key], columns.get(key, []), text))
    return found


def sheets_of(path: Path) -> list[str]:
    """A workbook's sheets. Any other file has none."""
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(CalamineError), path.open("rb") as file:
        if file.read(2) in (b"PK", b"\xd0\xcf"):
            file.seek(0)
            return CalamineWorkbook.from_filelike(file).sheet_names
    return []
