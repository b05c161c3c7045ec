"""What a teacher would say about a search: each finding with its evidence and one change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from statistics import median
from typing import Any

from scipy.stats import mannwhitneyu

from hpsearch.objectives.kinds import ObjectiveKind
from hpsearch.results.advice.evidence import SMALL_EFFECT
from hpsearch.results.advice.importance import Effect, position
from hpsearch.results.advice.ranges import bounds, widened
from hpsearch.results.evaluation.diagnosis import beats_chance
from hpsearch.results.summary import Diagnostics, Finding, Verdict
from hpsearch.spec.dimensions import Choices, Range, is_number, show
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial, as_error, as_loss

_LEAST_TRIALS_FOR_NO_EFFECT = 25


@dataclass(frozen=True)
class Advice:
    """A finding, with what it changes in next.yaml."""

    finding: Finding
    space: dict[str, Range | Choices] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    spec: StudySpec
    kind: ObjectiveKind
    trials: Sequence[Trial]
    effects: dict[str, Effect]
    known: Diagnostics
    verdict: Verdict | None = None
    is_legal: Callable[[str, Range | Choices], bool | None] = lambda name, dimension: None
    """Whether a parameter takes all of a dimension's values. None is that nothing tells."""

    @property
    def metric(self) -> str:
        return self.spec.metrics[0]

    @property
    def direction(self) -> str:
        return self.spec.directions[0]

    @property
    def space(self) -> dict[str, Range | Choices]:
        return dict(self.spec.space or {})

    @property
    def top(self) -> list[Trial]:
        best = self.spec.objectives.ranked(self.trials)
        return best[: min(max(len(best) // 5, 3), 10)]

    def error(self, value: float | None) -> float:
        return as_error(value, self.direction)


def advise(case: Case) -> list[Advice]:
    if chance := list(_no_better_than_chance(case)):
        return [*chance, *_diverged(case), *_underfit(case)]  # The rest would be about noise.
    rules = (_diverged, _edges, _still_improving, _drift, _overfit, _underfit, _more_data)
    found = [each for rule in (*rules, _no_better_than_untuned, _no_effect) for each in rule(case)]
    # These go by the first metric alone, and may be wrong for the others and for the limits.
    unsafe = () if case.spec.objectives.is_plain else ("edge", "no_effect")
    return [each for each in found if each.finding.kind not in unsafe]


def _advice(kind: str, evidence: str, advice: str, **changes: Any) -> Advice:
    return Advice(Finding(kind=kind, evidence=evidence, advice=advice), **changes)


def _no_better_than_chance(case: Case) -> Iterator[Advice]:
    known = case.known
    if not beats_chance(known, case.direction):
        yield _advice(
            "chance",
            f"Nothing clearly beat chance: the winner's validation {case.metric} is "
            f"{show(known.validation)}, and a constant prediction's is {show(known.chance)}.",
            "Run `hpsearch check` to see how the columns were read, and whether a simple model "
            "learns anything from them.",
        )


def _no_better_than_untuned(case: Case) -> Iterator[Advice]:
    """This only repeats the verdict, with a remedy."""
    verdict = case.verdict
    if verdict is None or verdict.kind not in ("untuned_won", "hurt", "unclear"):
        return
    if verdict.kind == "untuned_won":
        evidence = "the winner has its settings"
    elif verdict.tuning is not None and verdict.tuning.value <= 0:
        evidence = f"the gain from tuning is {show(verdict.tuning.value)}"
    else:
        return
    yield _advice(
        "untuned",
        f"Nothing beat the untuned model: {evidence}.",
        "Search other parameters or other ranges, or keep the defaults.",
    )


def _diverged(case: Case) -> Iterator[Advice]:
    finished = [trial for trial in case.trials if trial.is_finished]
    diverged = [trial for trial in finished if trial.diverged]
    if len(diverged) < max(3, 0.15 * len(finished)):
        return
    evidence = f"{len(diverged)} of {len(finished)} trials diverged"
    name = next((each for each in ("learning_rate", "lr", "eta") if each in case.space), "")
    rates, others, safe = (
        [trial.params[name] for trial in trials if is_number(trial.params.get(name))]
        for trials in (diverged, [each for each in finished if not each.diverged], case.top)
    )
    if not (rates and others):
        yield _advice("diverged", f"{evidence}.", "Lower the learning rate or the momentum.")
        return
    if not mannwhitneyu(rates, others, alternative="greater").pvalue < 0.02:
        advice = "See in trials.csv what else they share, such as a high momentum."
        yield _advice("diverged", f"{evidence}, not clearly for a high {name}.", advice)
        return
    dimension, limit = case.space[name], min(rates)
    lowered: dict[str, Range | Choices] = {}
    if isinstance(dimension, Range) and dimension.low < limit and not dimension.step:
        high = min(max([limit, *safe]), dimension.high)
        lowered[name] = dimension.model_copy(update={"high": high})
    yield _advice(
        "diverged",
        f"{evidence}, all with {name} of {show(limit)} or more.",
        f"Keep {name} below {show(limit)}.",
        space=lowered,
    )


def _edges(case: Case) -> Iterator[Advice]:
    for name, end in product(case.effects, (0, 1)):
        dimension, limits = case.space[name], case.kind.limits.get(name)
        if (wish := widened(dimension, end, limits)) is None or not _is_best_at_end(
            case, name, end
        ):
            continue
        values = sorted(trial.params[name] for trial in case.top)
        evidence = (
            f"The best values of {name} lie at the edge of what was searched: the "
            f"{len(values)} best trials have {_span(values[0], values[-1])}."
        )
        wider = widened(dimension, end, limits, partial(case.is_legal, name))
        if wider is not None:
            low, high = bounds(wider)
            advice = f"Search {name} from {show(low)} to {show(high)}."
            yield _advice("edge", evidence, advice, space={name: wider})
        elif case.is_legal(name, wish) is None:
            low, high = bounds(dimension)
            side, edge = ("above", show(high)) if bounds(wish)[1] > high else ("below", show(low))
            yield _advice("edge", evidence, f"If {name} may be {side} {edge}, search there too.")


def _span(low: Any, high: Any) -> str:
    return show(low) if show(low) == show(high) else f"{show(low)} to {show(high)}"


def _is_best_at_end(case: Case, name: str, end: int) -> bool:
    """The best trials gather there, and not by accident: the parameter's effect says so too."""
    if not case.effects[name].evidence.matters:
        return False
    dimension = case.space[name]
    top, searched = (
        [abs(place - end) for trial in trials if (place := position(dimension, trial, name)) >= 0]
        for trials in (case.top, case.trials)
    )
    if len(top) < max(len(case.top), 3) or top[0] > min(min(searched) + 0.1, 0.25):
        return False
    ranks = case.effects[name].ranks[isinstance(dimension, Range) and dimension.has_special :]
    is_falling = ranks[-end] <= min(ranks) + 0.01 and ranks[-end] < ranks[len(ranks) // 2] - 0.04
    return is_falling and median(top) <= 0.3 and max(top) < 0.75


def _no_effect(case: Case) -> Iterator[Advice]:
    if sum(trial.is_finished for trial in case.trials) < _LEAST_TRIALS_FOR_NO_EFFECT:
        return
    if sum(t.state == State.FAIL and not t.diverged for t in case.trials) > 0.1 * len(case.trials):
        return  # The effects know nothing of the settings that failed.
    idle = [name for name, effect in case.effects.items() if effect.evidence.is_inert]
    if idle:
        subject, them = ("it", "it") if len(idle) == 1 else ("each", "them")
        yield _advice(
            "no_effect",
            f"{', '.join(idle)} made no difference: the trials show that {subject} explains under "
            f"{SMALL_EFFECT**2:.0%} of how the scores vary.",
            f"Fix {them} as in the winner, and search the rest.",
        )


def _still_improving(case: Case) -> Iterator[Advice]:
    if (name := case.kind.epochs_parameter) is None or name not in case.spec.model:
        return
    limit, direction = case.spec.model[name], case.direction
    gains = []
    for trial in case.top[:3]:
        earlier = [as_loss(value, direction) for step, value in trial.curve if step <= 0.7 * limit]
        ran_out = trial.state == State.COMPLETE and trial.details.get("best_step", 0) > 0.85 * limit
        gain = min(earlier, default=0) - as_loss(trial.value, direction)
        gains.append(gain / (case.error(trial.value) or 1) if earlier and ran_out else 0)
    has_room = case.error(case.top[0].value) > 0.01 * case.error(case.known.chance or 0)
    if median(gains) > 0.03 and has_room:
        yield _advice(
            "still_improving",
            f"The best trials were still improving at {name} ({limit}): their error fell by "
            f"{median(gains) / (1 + median(gains)):.0%} in the last 30% of the epochs.",
            f"Raise {name} to {2 * limit}.",
            model={name: 2 * limit},
        )


def _overfit(case: Case) -> Iterator[Advice]:
    """In order of time the validation rows may differ through drift, so others stand in."""
    known, rows = case.known, "validation rows"
    training, unseen = known.training, known.validation
    if case.spec.validation.time is not None:
        training, unseen = known.same_period or (None, None)
        rows = "unseen rows of the same period"
    if _is_far_worse(case, unseen, training):
        yield _advice(
            "overfit",
            f"The winner overfits: {case.metric} is {show(training)} on its training "
            f"rows and {show(unseen)} on {rows}.",
            f"{case.kind.overfitting_advice}, or add rows.",
        )


def _drift(case: Case) -> Iterator[Advice]:
    known = case.known
    if known.same_period and _is_far_worse(case, known.validation, known.same_period[1]):
        yield _advice(
            "drift",
            f"The data drifts over time: {case.metric} is {show(known.same_period[1])} on "
            f"unseen rows from the training period, and {show(known.validation)} on later rows.",
            "Retrain often, or predict the change from a recent level instead of the level.",
        )


def _is_far_worse(case: Case, score: float | None, other: float | None) -> bool:
    """By a large share, and by enough to matter beside a constant prediction's error."""
    if score is None or other is None:
        return False
    gap = case.error(score) - case.error(other)
    return gap > 0.4 * case.error(score) and gap > 0.05 * case.error(case.known.chance)


def _underfit(case: Case) -> Iterator[Advice]:
    known = case.known
    if known.roomier and case.error(known.roomier[1]) < 0.85 * case.error(known.validation):
        changes, value = known.roomier
        settings = ", ".join(f"{name} {show(each)}" for name, each in changes.items())
        yield _advice(
            "underfit",
            f"The winner underfits: {case.metric} is {show(known.training)} even on its "
            f"training rows, and with more capacity its validation score goes from "
            f"{show(known.validation)} to {show(value)}.",
            f"Use {settings}.",
            model=changes,
        )


def _more_data(case: Case) -> Iterator[Advice]:
    if len(case.known.by_rows) < 2:
        return
    (fewer, before), (rows, after) = case.known.by_rows[-2:]
    gain = case.error(before) - case.error(after)
    if gain > 0.07 * case.error(before) and gain > 0.01 * case.error(case.known.chance):
        yield _advice(
            "more_data",
            f"More data would help: {case.metric} went from {show(before)} with {fewer:,} "
            f"training rows to {show(after)} with {rows:,}.",
            "Collect more rows before searching further.",
        )
