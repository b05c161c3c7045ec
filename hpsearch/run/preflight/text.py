"""What `hpsearch check` found, as text."""

import textwrap

from hpsearch.report.text import aligned, counted, duration
from hpsearch.run.preflight.check import Check
from hpsearch.spec.dimensions import show
from hpsearch.utils.terminal import printable

_MOST_NAMES = 30
_STAGES = {
    "start": "start-up and reading",
    "search": "trials",
    "finalist": "finalists on fresh seeds",
    "untuned": "runs of the untuned model",
    "variant": "other networks for the blend",
    "refit": "refits on all rows",
    "probe": "probes for the findings",
    "results": "test score, model file and report",
}


def check_text(check: Check) -> str:
    blocks = [[f"{check.name} is a valid study.", *check.notes], _columns(check)]
    blocks += [[f"Warning: {each}" for each in check.warnings], _learning(check), _time(check)]
    return printable("\n\n".join("\n".join(block) for block in blocks if block))


def _columns(check: Check) -> list[str]:
    if check.data is None:
        return []
    kinds = {
        "Numeric": check.data.numeric,
        "Text": check.data.text,
        "Other": check.data.categorical,
    }
    return [
        textwrap.fill(
            f"{kind}: {', '.join(names[:_MOST_NAMES])}{', ...' * (len(names) > _MOST_NAMES)}",
            100,
            subsequent_indent="  ",
        )
        for kind, names in kinds.items()
        if names
    ]


def _learning(check: Check) -> list[str]:
    if not check.probes:
        return []
    first = check.probes[0]
    rows = [["a constant prediction", show(first.chance), ""]] + [
        [
            probe.model,
            "diverged" if probe.value is None else show(probe.value),
            "beats chance" if probe.beats_chance else "does not beat chance",
        ]
        for probe in check.probes
    ]
    lines = [f"Validation {check.metric} after training on {first.rows:,} rows:", *aligned(rows)]
    if not any(probe.beats_chance for probe in check.probes):
        lines.append("Nothing learnt here. Check the target and the columns before you search.")
    if rates := check.learning_rate:
        used = show(rates.low) + (f" to {show(rates.high)}" if rates.high > rates.low else "")
        limit = f"The training cost falls with η up to {show(rates.largest)}. " * bool(
            rates.largest
        )
        lines.append(f"{limit}The study's learning_rate is {used}. {rates.verdict}")
    return lines


def _time(check: Check) -> list[str]:
    estimate = check.estimate
    if estimate.trial_seconds is None:
        return ["A trial outlasted this check, so the search's time is unknown."]
    trials = counted(estimate.trials, "trial") if estimate.trials else "The search"
    return [
        f"{trials} on {counted(estimate.workers, 'worker')} should take about "
        f"{duration(estimate.seconds or 0)} in all. One unpruned trial takes "
        f"{estimate.trial_seconds:.2g} s. The plan:",
        *aligned(
            [
                [
                    _STAGES[stage.name],
                    "" if stage.tasks is None else f"{stage.tasks:,}",
                    f"{stage.seconds:,.1f} s",
                ]
                for stage in estimate.plan
            ]
        ),
        *estimate.cuts,
    ]
