"""The comparison of a study's model families, each by its best trial on the same rows."""

from collections.abc import Sequence

from hpsearch.objectives.study import Study
from hpsearch.results.evaluation.bootstrap import Bootstrap
from hpsearch.results.summary import FamilyResult
from hpsearch.spec.families import own_trials
from hpsearch.spec.trial import Trial, as_loss, in_play


def family_results(
    study: Study, trials: Sequence[Trial], scores: Bootstrap | None
) -> list[FamilyResult]:
    """The families in the order of their validation scores, so the test rows choose nothing."""
    found = []
    for name in study.parts:
        theirs = [trial for trial in own_trials(name, in_play(trials)) if trial.is_finished]
        best = next(iter(study.objectives.ranked(theirs)), None)
        found.append(
            FamilyResult(
                name=name,
                trials=len(theirs),
                seconds=round(sum(trial.seconds for trial in theirs), 3),
                best=best.number if best else None,
                value=best.value if best else None,
                score=scores.score(name) if scores and name in scores.names else None,
            )
        )
    found.sort(key=lambda each: (as_loss(each.value, study.direction), each.best or 0))
    for place, each in enumerate(found[1:], 1):
        if scores and each.score and found[0].score:
            found[place] = each.model_copy(update={"behind": scores.gain(found[0].name, each.name)})
    return found
