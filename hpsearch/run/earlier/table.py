"""Trials from a table with a column for each parameter and metric.

Our own trials.csv and the CSV of Optuna's `trials_dataframe` are such tables.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpsearch.data.io.cells import Cells
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import ReadOptions, match_names
from hpsearch.search.storage.other_study import OtherStudy, refuse_too_many
from hpsearch.spec.dimensions import Choices, Range, is_number
from hpsearch.spec.objectives import SECONDS, Objectives
from hpsearch.spec.space import Params, Space
from hpsearch.spec.spellings import means
from hpsearch.spec.trial import OUTSIDE, PAUSED, RECORDED, State, Trial
from hpsearch.utils.errors import InputError, did_you_mean

_UNSCORED = (State.FAIL, State.RUNNING, State.WAITING, PAUSED)


def read_trial_table(path: Path, space: Space, fixed: Params, objectives: Objectives) -> OtherStudy:
    """The table's trials, under the study's own names. Columns that it has no use for are left."""
    settings = [*space.dimensions, *fixed]
    labels = [each for name in settings for each in _headings(name, f"params_{name}")]
    options = ReadOptions(header=True, expected=list(space.dimensions), labels=labels)
    table = read_table(path, options, None)
    refuse_too_many(len(table))
    free = dict(table.columns)

    def take(*names: str) -> Cells | None:
        found = match_names(_headings(*names), free)
        return next((free.pop(heading) for heading in found.values()), None)

    params = {n: cells for n in settings if (cells := take(f"params_{n}", n)) is not None}
    values = {}
    for place, name in enumerate(dict.fromkeys([*objectives.names, SECONDS])):
        others = [f"values_{place}"] * (place < len(objectives.metrics)) + ["value"] * (place == 0)
        if (cells := take(f"values_{name}", name, f"user_attrs_{name}", *others)) is not None:
            values[name] = _numbers(cells, name)
        elif place == 0:
            raise InputError(
                f"it has no column for the metric '{name}'. {did_you_mean(name, free)} Call the "
                f"scores' column '{name}' or 'value'."
            )
    states, steps, aside = (_values(take(n), len(table)) for n in ("state", "steps", "set_aside"))
    columns = {n: _settings(cells, space.dimensions.get(n)) for n, cells in params.items()}
    trials = [
        _trial(
            row,
            {name: column[row] for name, column in columns.items() if row in column},
            {name: each[row] for name, each in values.items() if math.isfinite(each[row])},
            objectives.metrics[0],
            str(states[row]).upper().removeprefix("TRIALSTATE."),
            steps[row],
        )
        for row in range(len(table))
        if aside[row] in (None, OUTSIDE)
    ]
    return OtherStudy(trials, objectives)


def _headings(*names: str) -> list[str]:
    """A person may head the column of learning_rate with Learning Rate."""
    return [*names, *(name.replace("_", " ") for name in names)]


def _trial(
    row: int, params: Params, values: dict[str, float], metric: str, state: str, steps: Any
) -> Trial:
    value = values.pop(metric, None)
    if value is None or state in _UNSCORED:
        return Trial(row, params, State.FAIL)
    return Trial(
        row,
        params,
        State.PRUNED if state == State.PRUNED else State.COMPLETE,
        value,
        curve=((int(steps), value),) if is_number(steps) and 0 < steps < math.inf else (),
        seconds=values.pop(SECONDS, 0.0),
        details={RECORDED: values},
    )


def _values(cells: Cells | None, rows: int) -> Sequence[Any]:
    """Each cell's number or text, or None."""
    if cells is None:
        return [None] * rows
    codes = [-1] * rows if cells.codes is None else cells.codes.tolist()
    return [
        cells.texts[code] if code >= 0 else None if math.isnan(number) else number
        for number, code in zip(cells.numbers.tolist(), codes, strict=True)
    ]


def _numbers(cells: Cells, name: str) -> list[float]:
    """A word such as `crashed` is no score. Anything with a digit was meant as one."""
    for row, value in enumerate(_values(cells, len(cells)), 1):
        if isinstance(value, str) and any(map(str.isdigit, value)):
            raise InputError(f"row {row:,} has {value!r} for '{name}', which is not a number.")
    return cells.numbers.tolist()


def _settings(cells: Cells, dimension: Range | Choices | None) -> dict[int, Any]:
    """The settings by row. A choice may look like a number or a missing value, as 007 and NA do."""
    choices = dimension.examples() if dimension else []
    written = [None] * len(cells) if cells.written is None else cells.written.tolist()
    found = {}
    for row, (value, text) in enumerate(zip(_values(cells, len(cells)), written, strict=True)):
        if isinstance(text, str) and value is None and any(means(text, each) for each in choices):
            value = text
        elif isinstance(text, str) and (bare := text.removeprefix("'")) in choices:
            value = bare  # In trials.csv, an apostrophe keeps a spreadsheet from running a text.
        if value is not None or None in choices:
            found[row] = value
    return found
