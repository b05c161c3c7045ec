"""A study on data may name more than its score: other scores, and costs such as `weights`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hpsearch.model.metrics.choice import MetricChoice
from hpsearch.model.metrics.metric import Metric
from hpsearch.objectives.supervised.folds import Measures
from hpsearch.spec.objectives import LATENCY, SECONDS, WEIGHTS
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError

_ALL_COSTS = (WEIGHTS, SECONDS, LATENCY)


def first_metric(spec: StudySpec) -> str | None:
    first = next(iter(spec.metrics), None)
    if first and _as_cost(first):
        raise InputError(
            f"the first metric must be a score, since it trains and prunes. Write "
            f"[SCORE, {first}] and pick a trial from the front with `winner`, or limit {first} in "
            "`constraints`.",
            "metric",
        )
    return first


def minds_size(spec: StudySpec) -> bool:
    return any(_as_cost(name) in (WEIGHTS, LATENCY) for name in spec.objectives.names)


def settle_objectives(
    spec: StudySpec, first: Metric, choice: MetricChoice, costs: Sequence[str]
) -> tuple[dict[str, Any], Measures]:
    """The study's `metric`, `direction` and `constraints` in full, and what trials must measure."""
    scores = {first.name: first}

    def resolved(name: str, key: str) -> str:
        if (cost := _as_cost(name)) in costs:
            return str(cost)
        if cost:
            raise InputError(f"only the network records {cost}. Try {' or '.join(costs)}.", key)
        try:
            found = choice.choose(name)
        except InputError as error:
            raise InputError(f"{error} A trial also has {', '.join(costs)}.", key) from None
        outputs = replace(found.outputs, scale=first.outputs.scale)
        scores.setdefault(found.name, replace(found, outputs=outputs))
        return found.name

    names = [first.name, *(resolved(name, "metric") for name in spec.metrics[1:])]
    written = spec.constraints or {}
    limits = {resolved(name, f"constraints.{name}"): each for name, each in written.items()}
    if len(set(names)) < len(names) or len(limits) < len(written):
        key = "metric" if len(set(names)) < len(names) else "constraints"
        raise InputError("two of these are names of the same thing. Remove one.", key)
    directions = [scores[name].direction if name in scores else "minimize" for name in names]
    for name, own, given in zip(names, directions, spec.directions, strict=False):
        if given != own:
            raise InputError(f"{name} is to {own}. Remove this.", "direction")
    del scores[first.name]
    is_one = len(names) == 1
    return {
        "metric": names[0] if is_one else names,
        "direction": directions[0] if is_one else directions,
        "constraints": limits or None,
    }, Measures(scores, has_latency=LATENCY in [*names, *limits])


def _as_cost(name: str) -> str | None:
    return cost if (cost := name.strip().lower()) in _ALL_COSTS else None
