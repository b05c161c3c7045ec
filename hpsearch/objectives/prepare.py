"""Preparing a study to run: its data is read, its defaults filled in and its settings checked."""

import math
from dataclasses import replace
from pathlib import Path

from hpsearch.objectives.kinds import kind_of
from hpsearch.objectives.study import RunContext, Study
from hpsearch.spec.dimensions import DEFAULT_POINTS, Range
from hpsearch.spec.from_python import NOTHING, FromPython
from hpsearch.spec.resolved import Resolved
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError


def prepare(
    spec: StudySpec,
    trials_folder: Path,
    resolved: Resolved | None = None,
    deadline: float = math.inf,
    from_python: FromPython = NOTHING,
) -> Study:
    """The study, ready to run. The other arguments are those of `RunContext`."""
    if spec.winner is not None and spec.final is None and spec.data:
        spec = spec.model_copy(update={"final": "best"})  # Whoever picks a trial wants one model.
    if spec.data and spec.search.steps:
        message = "this is for a program or a function. Set a model's epochs under `model`."
        raise InputError(message, "search.steps")
    context = RunContext(trials_folder, resolved, deadline, from_python)
    study = kind_of(spec)(spec, context).prepare()
    if spec.time_limit and spec.search.trials is None:  # The clock ends the search.
        search = study.spec.search.model_copy(update={"trials": None})
        study = replace(study, spec=study.spec.model_copy(update={"search": search}))
    if (target := spec.search.target) and target < 0 and _is_negated(spec, study.spec):
        search = study.spec.search.model_copy(update={"target": -target})
        study = replace(study, spec=study.spec.model_copy(update={"search": search}))
    study.space.check_start(study.spec.search.start)
    if study.spec.search.walks_grid:
        study.space.grid()
        study.warnings.extend(_coarse_ranges(study.space))
    return study


def _is_negated(written: StudySpec, filled: StudySpec) -> bool:
    """Whether the user thinks of the metric as scikit-learn's `neg_` scorer, and we as a loss."""
    names = (*written.metrics[:1], filled.metrics[0])
    return [name.lower().startswith("neg_") for name in names] == [True, False]


def _coarse_ranges(space: Space) -> list[str]:
    names = [
        name
        for name, dimension in space.dimensions.items()
        if isinstance(dimension, Range) and not dimension.states_its_grid
    ]
    values = f"{DEFAULT_POINTS} values of {', '.join(names)}"
    return [f"The grid takes {values}. Set `points` for more."] if names else []
