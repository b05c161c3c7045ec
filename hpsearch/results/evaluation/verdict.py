"""The one verdict on a study, which the terminal, the report, the findings and the summary share.

Tuning is judged apart from blending: the winner's settings against the untuned ones, both trained
on the same folds with the same number of seeds. So `final` has no say in the verdict's kind.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from hpsearch.final.model import fold_models
from hpsearch.final.selection import Selection
from hpsearch.final.tasks import Role, TaskRun
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.summary import Interval, Verdict
from hpsearch.spec.objectives import SECONDS
from hpsearch.spec.trial import RECORDED, Trial

MODEL, CONSTANT, WINNER, UNTUNED = "model", "constant", "winner", "untuned"
BLEND = "blend"
_MOST_SEEDS = 3
_LEAST_FOR_A_VERDICT = 5
"""Rows or groups. Of four, chance alone puts all on one side in one study out of eight."""


@dataclass(frozen=True)
class SeedNoise:
    """The noise in the difference between the winner's mean score and the untuned model's."""

    deviation: float
    multiple: float
    """How many deviations luck explains."""


@dataclass(frozen=True)
class Comparison:
    """The winner's runs and the untuned model's, as many of each where both have any."""

    winner: Sequence[TaskRun] = ()
    untuned: Sequence[TaskRun] = ()
    noise: SeedNoise | None = None
    obstacle: Verdict | None = None
    """Why their scores say nothing about tuning, if they do not."""

    @property
    def sides(self) -> dict[str, Sequence[TaskRun]]:
        """The runs by name, for each side that has any."""
        return {n: runs for n, runs in ((WINNER, self.winner), (UNTUNED, self.untuned)) if runs}


def comparison(
    study: SupervisedStudy, trials: Sequence[Trial], selection: Selection | None
) -> Comparison:
    if study.given_blend:
        return Comparison(obstacle=_unjudged("", MODEL))
    if not study.space.dimensions:
        runs = selection.winner_runs if selection else ()
        return Comparison(runs, obstacle=_unjudged("", WINNER if runs else MODEL))
    if selection is None:
        return Comparison(obstacle=_unjudged("There was no time to judge the tuning.", MODEL))
    winner, untuned = selection.winner_runs, selection.untuned_runs
    seeds = min(len(winner), len(untuned) or 1, _MOST_SEEDS)
    winner, untuned, obstacle = winner[:seeds], untuned[:seeds], None
    ranked, (part, params) = study.objectives.ranked(trials), study.split(selection.winner.params)
    noise = _seed_noise(part, ranked, selection, seeds) if winner and untuned else None
    if sum(trial.value is not None for trial in trials) < 2:
        obstacle = _unjudged("With one trial, nothing was tuned.")
    elif part.trainer.is_untuned(params):
        text = "Tuning made no difference: the winner is the untuned setting."
        obstacle = Verdict(kind="untuned_won", text=text)
    elif study.spec.winner is not None:
        obstacle = _unjudged("The winner was picked by hand, so the tuning is not judged.")
    elif untuned and (breaches := _breaches(study, untuned[0])):
        why = f"the untuned model breaks a constraint: it has {breaches[0]}"
        obstacle = _unjudged(f"The tuning is not judged, as {why}.")
    elif noise is None:
        text = "Too few runs of the winner and the untuned model ended to judge the tuning."
        obstacle = _unjudged(text)
    return Comparison(winner, untuned, noise, obstacle)


def _breaches(study: SupervisedStudy, run: TaskRun) -> list[str]:
    objectives, result = study.objectives, run.result
    own = {SECONDS: result.seconds, objectives.metrics[0]: result.value}
    return objectives.breaches(result.details.get(RECORDED, {}) | own)


def decide(scores: Bootstrap, compared: Comparison, rows: str, beats_chance: bool) -> Verdict:
    """`rows` names those that were scored. `beats_chance` is what the validation rows say."""
    tuning = None if compared.obstacle else _with_seed_noise(scores, compared)
    blending = scores.gain(MODEL, WINNER) if {MODEL, WINNER} <= scores.names else None
    verdict = _about_the_model(scores) or compared.obstacle
    if verdict is None:
        assert tuning is not None
        verdict = _about_the_tuning(tuning, rows, beats_chance)
    text = f"{verdict.text} {_where_the_model_differs(scores)}".strip()
    return verdict.model_copy(update={"text": text, "tuning": tuning, "blending": blending})


def _where_the_model_differs(scores: Bootstrap) -> str:
    if not {MODEL, WINNER} <= scores.names or _too_little(scores):
        return ""
    if (beats := _beats_constant(scores, MODEL)) == _beats_constant(scores, WINNER):
        return ""
    return "The saved model is." if beats else "The saved model does not clearly beat a constant."


def _beats_constant(scores: Bootstrap, name: str) -> bool:
    return scores.gain(name, CONSTANT).low > 0


def _about_the_model(scores: Bootstrap) -> Verdict | None:
    if MODEL not in scores.names:
        return None
    if obstacle := _too_little(scores):
        return obstacle
    if _beats_constant(scores, name := WINNER if WINNER in scores.names else MODEL):
        return None
    text = f"The {name} is not clearly better than a constant prediction."
    return Verdict(kind="constant", text=text)


def _too_little(scores: Bootstrap) -> Verdict | None:
    if scores.units < _LEAST_FOR_A_VERDICT:
        text = (
            f"The test has only {scores.units} {scores.unit}(s): too few for a verdict, and the "
            f"intervals are too narrow. Raise `data.test`, or add {scores.unit}s."
        )
    elif math.isnan(scores.score(CONSTANT).value):
        text = "The metric is undefined on these test rows, which lack a class. Use more of them."
    elif scores.rarer_rows is not None and scores.rarer_rows < _LEAST_FOR_A_VERDICT:
        text = (
            f"The test has only {scores.rarer_rows} row(s) of the rarer class: too few for a "
            "verdict, and the intervals are too narrow. Raise `data.test`, or add such rows."
        )
    else:
        return None
    return Verdict(kind="unjudged", text=text)


def _about_the_tuning(gain: Interval, rows: str, beats_chance: bool) -> Verdict:
    noise = f"the noise of seeds and {rows} rows"
    if gain.low > 0 and beats_chance:
        text = f"Tuning helped: the winner beats the untuned model by more than {noise}."
        return Verdict(kind="helped", text=text)
    if gain.high < 0:
        text = f"Tuning did not help: the untuned model is better on the {rows} rows."
        return Verdict(kind="hurt", text=text)
    text = f"Tuning made no clear difference: the untuned model is within {noise}."
    return Verdict(kind="unclear", text=text)


def _unjudged(reason: str, subject: str = WINNER) -> Verdict:
    text = f"The {subject} beats a constant prediction. {reason}"
    return Verdict(kind="unjudged", text=text.strip())


def _seed_noise(
    study: SupervisedStudy, ranked: Sequence[Trial], selection: Selection, seeds: int
) -> SeedNoise | None:
    """The noise, from how each setting's validation scores vary between seeds, within a fold."""
    if not study.trainer.is_seeded:
        return SeedNoise(0.0, 0.0)
    folds = len(fold_models(study.spec, selection.winner_runs[0]))
    replicates: defaultdict[int | None, list[list[float]]] = defaultdict(list)
    for run in selection.runs:
        if run.task.role in (Role.FINALIST, Role.UNTUNED):
            replicates[run.task.trial].append(run.result.details["folds"])
    for trial in ranked:
        if trial.number in selection.finalists:
            replicates[trial.number].append(trial.details["folds"])
    # Folds in order of time differ too much for the earlier ones to speak for the last.
    first = 0 if study.spec.validation.time is None else -1
    tables = [np.array(each)[:, first:] for each in replicates.values()]
    if not (freedom := sum(table.size - table.shape[1] for table in tables)):
        return None
    variance = sum(np.square(table - table.mean(axis=0)).sum() for table in tables) / freedom
    # The winner is the luckiest of those that were compared on these seeds (Bonferroni).
    rivals = len(selection.finalists) or max(len(ranked), 1)
    multiple = float(stdtrit(freedom, 1 - 0.025 / rivals))
    return SeedNoise(math.sqrt(2 * variance / (seeds * folds)), multiple)


def _with_seed_noise(scores: Bootstrap, compared: Comparison) -> Interval:
    assert compared.noise is not None
    gain, deviation = scores.gain(WINNER, UNTUNED), compared.noise.deviation
    if (seeds := len(compared.winner)) > 1:  # Seeds can matter more here than in validation.
        variances = (np.var(scores.values(name), ddof=1) for name in (WINNER, UNTUNED))
        deviation = max(deviation, math.sqrt(sum(variances) / seeds))
    margin = compared.noise.multiple * deviation
    return Interval(
        value=gain.value,
        low=gain.value - math.hypot(gain.value - gain.low, margin),
        high=gain.value + math.hypot(gain.high - gain.value, margin),
    )
