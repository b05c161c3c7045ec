"""Reading, probing and timing a study without starting it, and what was found as text."""

import math
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.introduction import default_lines, introduction
from hpsearch.report.text import aligned, counted, duration
from hpsearch.results.summary import DataSummary, Record
from hpsearch.run.earlier.sources import with_earlier
from hpsearch.run.preflight.probes import Probe, Rates, learning_probes, learning_rates
from hpsearch.run.preflight.short_run import Scores, ShortRun, score_lines
from hpsearch.run.preflight.timing import Estimate, estimate, sample_jobs
from hpsearch.spec.dimensions import show
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import StudySpec
from hpsearch.utils import clock
from hpsearch.utils.terminal import printable

_MOST_NAMES = 30
_STAGES = {
    "start": "start-up and reading",
    "search": "trials",
    "finalist": "finalists on fresh seeds",
    "untuned": "runs of the untuned model",
    "variant": "other networks for the blend",
    "refit": "refits on all rows",
    "with_test": "refits with the test rows",
    "ablation": "fits without the suspected leaks",
    "probe": "probes for the findings",
    "student": "students for the compact model",
    "results": "test score, model file and report",
}


class Check(Record):
    name: str
    metric: str
    notes: list[str]
    data: DataSummary | None
    warnings: list[str]
    probes: list[Probe]
    learning_rate: Rates | None
    estimate: Estimate
    read: Scores | None = None
    """What a program's first trial gave."""
    study: dict[str, Any]
    """The study with every default filled in."""


def checked_study(spec: StudySpec, scratch: Path) -> Study:
    """The study, ready to run. This raises each fault that can be found without a trial."""
    deadline = clock.now() + (spec.time_limit or math.inf)
    return with_earlier(prepare(spec, scratch, deadline=deadline))


def check_study(source: StudySource, notify: Callable[[str], None]) -> Check:
    spec = source.spec
    with source.locating_errors(), tempfile.TemporaryDirectory() as scratch:
        began = clock.now()
        study = checked_study(spec, Path(scratch))
        reading_seconds = clock.now() - began
        study.kind.compile(lambda: notify("Compiling the training loop, once for this install."))
        if isinstance(study, SupervisedStudy):
            study.evaluator.warm_up()
        short_run = None
        if isinstance(study.evaluator, CommandObjective) and (
            job := next(sample_jobs(study), None)
        ):
            short_run = ShortRun(study.evaluator, job)
        return Check(
            name=spec.name,
            metric=study.objectives.metrics[0],
            notes=[*introduction(study), *study.earlier.notes, *default_lines(spec, study.spec)],
            data=DataSummary.of(study.dataset) if isinstance(study, SupervisedStudy) else None,
            warnings=study.warnings,
            probes=[probe for each in study.each_family for probe in learning_probes(each)],
            learning_rate=learning_rates(study.of("network")),
            estimate=estimate(study, reading_seconds),
            read=short_run.scores() if short_run else None,
            study=study.spec.as_mapping(),
        )


def check_text(check: Check) -> str:
    blocks = [[f"{check.name} is a valid study.", *check.notes], _columns(check)]
    blocks += [[f"Warning: {each}" for each in check.warnings], _learning(check)]
    blocks += [score_lines(check.metric, check.read) if check.read else [], _time(check)]
    return printable("\n\n".join("\n".join(block) for block in blocks if block))


def _columns(check: Check) -> list[str]:
    if (data := check.data) is None:
        return []
    kinds = {"Numeric": data.numeric, "Text": data.text, "Other": data.categorical}
    lines = (
        f"{kind}: {', '.join(names[:_MOST_NAMES])}{', ...' * (len(names) > _MOST_NAMES)}"
        for kind, names in kinds.items()
        if names
    )
    return [textwrap.fill(line, 100, subsequent_indent="  ") for line in lines]


def _learning(check: Check) -> list[str]:
    if not check.probes:
        return []
    first = check.probes[0]
    rows = [["a constant prediction", show(first.chance), ""]]
    for probe in check.probes:
        score = "diverged" if probe.value is None else show(probe.value)
        verdict = "beats chance" if probe.beats_chance else "does not beat chance"
        rows.append([probe.model, score, verdict])
    lines = [f"Validation {check.metric} after training on {first.rows:,} rows:", *aligned(rows)]
    if not any(probe.beats_chance for probe in check.probes):
        lines.append("Nothing learnt here. Check the target and the columns before you search.")
    if rates := check.learning_rate:
        used = show(rates.low) + (f" to {show(rates.high)}" if rates.high > rates.low else "")
        limit = f"The training cost falls with η up to {show(rates.largest)}. "
        limit = limit if rates.largest else ""
        lines.append(f"{limit}The study's learning_rate is {used}. {rates.verdict}")
    return lines


def _time(check: Check) -> list[str]:
    estimate = check.estimate
    if check.study.get("external"):
        return ["The trials run elsewhere, so the search's time is unknown."]
    if estimate.trial_seconds is None:
        return ["A trial outlasted this check, so the search's time is unknown."]
    trials = counted(estimate.trials, "trial") if estimate.trials else "The search"
    heading = (
        f"{trials} on {counted(estimate.workers, 'worker')} should take about "
        f"{duration(estimate.seconds or 0)} in all. One unpruned trial takes "
        f"{estimate.trial_seconds:.2g} s. The plan:"
    )
    stages = _STAGES if check.data else _STAGES | {"results": "stopping, and the report"}
    rows = [
        [stages[s.name], "" if s.tasks is None else f"{s.tasks:,}", f"{s.seconds:,.1f} s"]
        for s in estimate.plan
    ]
    return [heading, *aligned(rows), *estimate.cuts]
