"""Reading, probing and timing a study, without starting it."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.introduction import default_lines, introduction
from hpsearch.results.summary import DataSummary, Record
from hpsearch.run.preflight.probes import Probe, Rates, learning_probes, learning_rates
from hpsearch.run.preflight.timing import Estimate, estimate
from hpsearch.spec.source import StudySource
from hpsearch.utils import clock


class Check(Record):
    name: str
    metric: str
    notes: list[str]
    data: DataSummary | None
    warnings: list[str]
    probes: list[Probe]
    learning_rate: Rates | None
    estimate: Estimate
    study: dict[str, Any]
    """The study with every default filled in."""


def check_study(source: StudySource, notify: Callable[[str], None]) -> Check:
    spec = source.spec
    with source.locating_errors(), tempfile.TemporaryDirectory() as scratch:
        began = clock.now()
        study = prepare(spec, Path(scratch), deadline=began + (spec.time_limit or math.inf))
        reading_seconds = clock.now() - began
        study.kind.compile(lambda: notify("Compiling the training loop, once for this install."))
        if isinstance(study, SupervisedStudy):
            study.evaluator.warm_up()
        return Check(
            name=spec.name,
            metric=study.objectives.metrics[0],
            notes=[*introduction(study), *default_lines(spec, study.spec)],
            data=DataSummary.of(study.dataset) if isinstance(study, SupervisedStudy) else None,
            warnings=study.warnings,
            probes=learning_probes(study),
            learning_rate=learning_rates(study),
            estimate=estimate(study, reading_seconds),
            study=study.spec.as_mapping(),
        )
