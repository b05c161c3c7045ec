"""Findings about a search, each with its evidence and one change to make."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from statistics import median
from typing import Any

from scipy.stats import mannwhitneyu

from hpsearch.objectives.study import ObjectiveKind
from hpsearch.results.advice.importance import SMALL_EFFECT, ParameterImportance, position
from hpsearch.results.advice.ranges import bounds, widened
from hpsearch.results.evaluation.diagnosis import beats_chance
from hpsearch.results.summary import Diagnostics, Finding, Verdict
from hpsearch.spec.dimensions import Choices, Range, is_number, show
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial, as_error, as_loss

_LEAST_TRIALS_FOR_NO_EFFECT = 25


@dataclass(frozen=True)
class Suggestion:
    """A finding, with what it changes in next.yaml."""

    finding: Finding
    space: dict[str, Range | Choices] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SearchFacts:
    """What the findings are drawn from."""

    spec: StudySpec
    kind: ObjectiveKind
    trials: Sequence[Trial]
    importance: dict[str, ParameterImportance]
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


def suggestions(facts: SearchFacts) -> list[Suggestion]:
    if chance := list(_no_better_than_chance(facts)):
        return [*chance, *_diverged(facts), *_underfit(facts)]  # The rest would be about noise.
    rules = (_diverged, _edges, _still_improving, _drift, _overfit, _underfit, _more_data)
    found = [each for rule in (*rules, _no_better_than_untuned, _no_effect) for each in rule(facts)]
    # These go by the first metric alone, and may be wrong for the others and for the constraints.
    unsafe = () if facts.spec.objectives.is_plain else ("edge", "no_effect")
    return [each for each in found if each.finding.kind not in unsafe]


def _suggestion(kind: str, evidence: str, advice: str, **changes: Any) -> Suggestion:
    return Suggestion(Finding(kind=kind, evidence=evidence, advice=advice), **changes)


def _no_better_than_chance(facts: SearchFacts) -> Iterator[Suggestion]:
    known = facts.known
    if not beats_chance(known, facts.direction):
        yield _suggestion(
            "chance",
            f"Nothing clearly beat chance: the winner's validation {facts.metric} is "
            f"{show(known.validation)}, and a constant prediction's is {show(known.chance)}.",
            "Run `hpsearch check` to see how the columns were read, and whether a simple model "
            "learns anything from them.",
        )


def _no_better_than_untuned(facts: SearchFacts) -> Iterator[Suggestion]:
    """Repeat the verdict, with a remedy."""
    verdict = facts.verdict
    if verdict is None or verdict.kind not in ("untuned_won", "hurt", "unclear"):
        return
    if verdict.kind == "untuned_won":
        evidence = "the winner has its settings"
    elif verdict.tuning is not None and verdict.tuning.value <= 0:
        evidence = f"the gain from tuning is {show(verdict.tuning.value)}"
    else:
        return
    yield _suggestion(
        "untuned",
        f"Nothing beat the untuned model: {evidence}.",
        "Search other parameters or other ranges, or keep the defaults.",
    )


def _diverged(facts: SearchFacts) -> Iterator[Suggestion]:
    finished = [trial for trial in facts.trials if trial.is_finished]
    diverged = [trial for trial in finished if trial.diverged]
    if len(diverged) < max(3, 0.15 * len(finished)):
        return
    evidence = f"{len(diverged)} of {len(finished)} trials diverged"
    name = next((each for each in ("learning_rate", "lr", "eta") if each in facts.space), "")
    rates, others, safe = (
        [trial.params[name] for trial in trials if is_number(trial.params.get(name))]
        for trials in (diverged, [each for each in finished if not each.diverged], facts.top)
    )
    if not (rates and others):
        yield _suggestion("diverged", f"{evidence}.", "Lower the learning rate or the momentum.")
        return
    if not mannwhitneyu(rates, others, alternative="greater").pvalue < 0.02:
        advice = "See in trials.csv what else they share, such as a high momentum."
        yield _suggestion("diverged", f"{evidence}, not clearly for a high {name}.", advice)
        return
    dimension, limit = facts.space[name], min(rates)
    lowered: dict[str, Range | Choices] = {}
    if isinstance(dimension, Range) and dimension.low < limit and not dimension.step:
        high = min(max([limit, *safe]), dimension.high)
        lowered[name] = dimension.up_to(high)
    yield _suggestion(
        "diverged",
        f"{evidence}, all with {name} of {show(limit)} or more.",
        f"Keep {name} below {show(limit)}.",
        space=lowered,
    )


def _edges(facts: SearchFacts) -> Iterator[Suggestion]:
    for name, end in product(facts.importance, (0, 1)):
        dimension, limits = facts.space[name], facts.kind.limits.get(name)
        wanted = widened(dimension, end, limits)
        if wanted is None or not _is_best_at_end(facts, name, end):
            continue
        values = sorted(trial.params[name] for trial in facts.top)
        evidence = (
            f"The best values of {name} lie at the edge of what was searched: the "
            f"{len(values)} best trials have {_span(values[0], values[-1])}."
        )
        wider = widened(dimension, end, limits, partial(facts.is_legal, name))
        if wider is not None:
            low, high = bounds(wider)
            advice = f"Search {name} from {show(low)} to {show(high)}."
            yield _suggestion("edge", evidence, advice, space={name: wider})
        elif facts.is_legal(name, wanted) is None:
            low, high = bounds(dimension)
            side, edge = ("above", show(high)) if bounds(wanted)[1] > high else ("below", show(low))
            advice = f"If {name} may be {side} {edge}, search there too."
            yield _suggestion("edge", evidence, advice)


def _span(low: Any, high: Any) -> str:
    return show(low) if show(low) == show(high) else f"{show(low)} to {show(high)}"


def _is_best_at_end(facts: SearchFacts, name: str, end: int) -> bool:
    """The best trials gather there, and not by accident: the parameter's effect says so too."""
    if not facts.importance[name].evidence.matters:
        return False
    dimension = facts.space[name]
    top, searched = (
        [abs(place - end) for trial in trials if (place := position(dimension, trial, name)) >= 0]
        for trials in (facts.top, facts.trials)
    )
    if len(top) < max(len(facts.top), 3) or top[0] > min(min(searched) + 0.1, 0.25):
        return False
    ranks = facts.importance[name].ranks[isinstance(dimension, Range) and dimension.has_special :]
    is_falling = ranks[-end] <= min(ranks) + 0.01 and ranks[-end] < ranks[len(ranks) // 2] - 0.04
    return is_falling and median(top) <= 0.3 and max(top) < 0.75


def _no_effect(facts: SearchFacts) -> Iterator[Suggestion]:
    if sum(trial.is_finished for trial in facts.trials) < _LEAST_TRIALS_FOR_NO_EFFECT:
        return
    failed = sum(t.state == State.FAIL and not t.diverged for t in facts.trials)
    if failed > 0.1 * len(facts.trials):
        return  # The importances know nothing of the settings that failed.
    idle = [name for name, effect in facts.importance.items() if effect.evidence.is_inert]
    if idle:
        subject, them = ("it", "it") if len(idle) == 1 else ("each", "them")
        yield _suggestion(
            "no_effect",
            f"{', '.join(idle)} made no difference: with 90% confidence, {subject} explains under "
            f"{SMALL_EFFECT**2:.0%} of how the scores vary.",
            f"Fix {them} as in the winner, and search the rest.",
        )


def _still_improving(facts: SearchFacts) -> Iterator[Suggestion]:
    if (name := facts.kind.epochs_parameter) is None or name not in facts.spec.model:
        return
    limit, direction = facts.spec.model[name], facts.direction
    gains = []
    for trial in facts.top[:3]:
        earlier = [as_loss(value, direction) for step, value in trial.curve if step <= 0.7 * limit]
        ran_out = trial.state == State.COMPLETE and trial.details.get("best_step", 0) > 0.85 * limit
        gain = min(earlier, default=0) - as_loss(trial.value, direction)
        gains.append(gain / (facts.error(trial.value) or 1) if earlier and ran_out else 0)
    has_room = facts.error(facts.top[0].value) > 0.01 * facts.error(facts.known.chance or 0)
    if median(gains) > 0.03 and has_room:
        yield _suggestion(
            "still_improving",
            f"The best trials were still improving at {name} ({limit}): their error fell by "
            f"{median(gains) / (1 + median(gains)):.0%} in the last 30% of the epochs.",
            f"Raise {name} to {2 * limit}.",
            model={name: 2 * limit},
        )


def _overfit(facts: SearchFacts) -> Iterator[Suggestion]:
    """Look for overfitting. In order of time, validation rows may drift, so others stand in."""
    known, rows = facts.known, "validation rows"
    training, unseen = known.training, known.validation
    if facts.spec.validation.time is not None:
        training, unseen = known.same_period or (None, None)
        rows = "unseen rows of the same period"
    if _is_far_worse(facts, unseen, training):
        yield _suggestion(
            "overfit",
            f"The winner overfits: {facts.metric} is {show(training)} on its training "
            f"rows and {show(unseen)} on {rows}.",
            f"{facts.kind.overfitting_advice}, or add rows.",
        )


def _drift(facts: SearchFacts) -> Iterator[Suggestion]:
    known = facts.known
    if known.same_period and _is_far_worse(facts, known.validation, known.same_period[1]):
        yield _suggestion(
            "drift",
            f"The data drifts over time: {facts.metric} is {show(known.same_period[1])} on "
            f"unseen rows from the training period, and {show(known.validation)} on later rows.",
            "Retrain often, or predict the change from a recent level instead of the level.",
        )


def _is_far_worse(facts: SearchFacts, score: float | None, other: float | None) -> bool:
    """Whether it is worse by a large share, and by much of a constant prediction's error."""
    if score is None or other is None:
        return False
    gap = facts.error(score) - facts.error(other)
    return gap > 0.4 * facts.error(score) and gap > 0.05 * facts.error(facts.known.chance)


def _underfit(facts: SearchFacts) -> Iterator[Suggestion]:
    known = facts.known
    if known.roomier and facts.error(known.roomier[1]) < 0.85 * facts.error(known.validation):
        changes, value = known.roomier
        settings = ", ".join(f"{name} {show(each)}" for name, each in changes.items())
        yield _suggestion(
            "underfit",
            f"The winner underfits: {facts.metric} is {show(known.training)} even on its "
            f"training rows, and with more capacity its validation score goes from "
            f"{show(known.validation)} to {show(value)}.",
            f"Use {settings}.",
            model=changes,
        )


def _more_data(facts: SearchFacts) -> Iterator[Suggestion]:
    if len(facts.known.by_rows) < 2:
        return
    (fewer, before), (rows, after) = facts.known.by_rows[-2:]
    gain = facts.error(before) - facts.error(after)
    if gain > 0.07 * facts.error(before) and gain > 0.01 * facts.error(facts.known.chance):
        yield _suggestion(
            "more_data",
            f"More data would help: {facts.metric} went from {show(before)} with {fewer:,} "
            f"training rows to {show(after)} with {rows:,}.",
            "Collect more rows before searching further.",
        )
