"""From a study as written to one that can run: data read, defaults filled in, settings checked."""

import math
from pathlib import Path

from hpsearch.formats import EarlierRun
from hpsearch.objective_kinds import KINDS
from hpsearch.objective_kinds.base import Occasion
from hpsearch.spec.dimensions import DEFAULT_POINTS, Range
from hpsearch.spec.space import Space
from hpsearch.spec.study import StudySpec
from hpsearch.study import Study


def prepare(
    spec: StudySpec,
    trials_folder: Path,
    earlier: EarlierRun | None = None,
    deadline: float = math.inf,
) -> Study:
    """The other arguments are those of `Occasion`."""
    study = KINDS[spec.kind].prepare(spec, Occasion(trials_folder, earlier, deadline))
    study.space.check_start(study.spec.search.start)
    if study.spec.search.sampler == "grid":
        study.space.grid()
        study.warnings.extend(_coarse_ranges(study.space))
    return study


def _coarse_ranges(space: Space) -> list[str]:
    names = [
        name
        for name, dimension in space.dimensions.items()
        if isinstance(dimension, Range) and not dimension.states_its_grid
    ]
    message = (
        f"The grid takes {DEFAULT_POINTS} values of {', '.join(names)}. Set `points` for more."
    )
    return [message] if names else []
