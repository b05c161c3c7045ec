"""next.yaml: the study again, with the findings' changes, starting from the winner."""

from collections.abc import Sequence

from hpsearch.results.advice.findings import Advice
from hpsearch.spec.dimensions import Choices, Range
from hpsearch.spec.space import Params
from hpsearch.spec.study import MAX_NAME, StudySpec, yaml_text


def next_study(
    written: StudySpec, resolved: StudySpec, advice: Sequence[Advice], best: Params
) -> str | None:
    """None if no finding calls for a change."""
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
    study = written.model_copy(
        update={
            "name": f"{written.name[: MAX_NAME - 5]}-next",
            "model": model,
            "winner": None,
            "space": space,
            "search": written.search.model_copy(update={"start": [start] if start else []}),
        }
    )
    mapping = study.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    # A parameter's name is the user's text, and must not break out of its comment.
    reasons = [" ".join(f"# {each.finding.advice}".split()) for each in acted_on]
    return "\n".join([*reasons, yaml_text(mapping)])
