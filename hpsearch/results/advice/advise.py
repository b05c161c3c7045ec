"""The advice on a run: its findings, and next.yaml, which acts on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from hpsearch.objectives.study import Study
from hpsearch.results.advice.findings import SearchFacts, Suggestion, suggestions
from hpsearch.results.advice.importance import ParameterImportance, hyperparameter_importance
from hpsearch.results.advice.ranges import is_legal
from hpsearch.results.evaluation.evaluate import Evaluation
from hpsearch.results.summary import Finding, Interval, MoreTrials
from hpsearch.search.samplers.gp.estimates import Estimates
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.families import conditional, own_trials, prefixed
from hpsearch.spec.space import Params
from hpsearch.spec.study import MAX_NAME, StudySpec
from hpsearch.spec.trial import Trial
from hpsearch.spec.writing import yaml_text


@dataclass(frozen=True)
class Advice:
    importance: dict[str, ParameterImportance] | None = None
    findings: list[Finding] = field(default_factory=list)
    next_study: str | None = None
    """The text of next.yaml, if a finding calls for a change."""
    estimate: Interval | None = None
    """The winner's true score."""
    more_trials: MoreTrials | None = None


def advise(
    study: Study,
    written: StudySpec,
    trials: Sequence[Trial],
    winner: Trial | None,
    evaluation: Evaluation,
    estimates: Estimates | None = None,
    can_go_on: bool = True,
) -> Advice:
    """`written` is the study as the user gave it."""
    if winner is None or study.given_blend:  # There was no search to advise on.
        return Advice()
    part, _ = study.split(winner.params)
    trials = own_trials(part.family, trials)
    importance = hyperparameter_importance(part.space.dimensions, trials, study.direction)
    known, verdict, legal = evaluation.diagnostics, evaluation.verdict, partial(is_legal, part)
    facts = SearchFacts(part.spec, part.kind, trials, importance, known, verdict, legal)
    found = [_about(part.family, each) for each in suggestions(facts)]
    text = _next_study(written, study.spec, found, winner.params)
    score = more = None
    if estimates and estimates.score and estimates.winner.number == winner.number:
        value, low, high = estimates.score
        score = Interval(value=value, low=low, high=high)
    if estimates and can_go_on:
        more = MoreTrials(may_pay=estimates.more_may_pay, room=estimates.room)
    return Advice(importance, [each.finding for each in found], text, score, more)


def _about(family: str | None, suggestion: Suggestion) -> Suggestion:
    """The suggestion for a study that has other families too."""
    if family is None:
        return suggestion
    evidence = f"{family}: {suggestion.finding.evidence}"
    finding = suggestion.finding.model_copy(update={"evidence": evidence})
    space, model = conditional(family, suggestion.space), prefixed(family, suggestion.model)
    return Suggestion(finding, space, model)


def _next_study(
    written: StudySpec, resolved: StudySpec, advice: Sequence[Suggestion], best: Params
) -> str | None:
    """The study again, with the findings' changes, starting from the winner."""
    acted_on = [each for each in advice if each.space or each.model]
    if not acted_on:
        return None
    space: dict[str, Range | Choices] = dict(resolved.space or {})
    model = dict(written.model)
    for each in acted_on:
        space |= each.space
        model |= each.model
    space = {name: each for name, each in space.items() if name not in model}
    start = {name: each for name, each in best.items() if name in space and space[name].holds(each)}
    search = written.search.model_copy(update={"start": [start] if start else []})
    changes = {"model": model, "winner": None, "space": space, "search": search}
    study = written.model_copy(update={"name": f"{written.name[: MAX_NAME - 5]}-next", **changes})
    mapping = study.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    # A parameter's name is the user's text, and must not break out of its comment.
    reasons = [" ".join(f"# {each.finding.advice}".split()) for each in acted_on]
    return "\n".join([*reasons, yaml_text(mapping)])
