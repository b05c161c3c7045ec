"""The Pareto front of a study with several metrics, and its constraints, for people to read."""

from collections.abc import Sequence

from hpsearch.report.plots import Plot, Series
from hpsearch.report.text import settings
from hpsearch.spec.dimensions import digits_for, show
from hpsearch.spec.objectives import Objectives, complete
from hpsearch.spec.trial import Trial


def value_rows(objectives: Objectives, trials: Sequence[Trial]) -> list[list[str]]:
    """Each trial's cells for `objectives.names`, with the digits that tell close scores apart."""
    rows = list(map(objectives.values, trials))
    digits = {name: digits_for(row.get(name) for row in rows) for name in objectives.names}
    return [[_number(row[n], digits[n]) if n in row else "" for n in digits] for row in rows]


def front_rows(
    objectives: Objectives, trials: Sequence[Trial], winner: int | None
) -> list[list[str]]:
    """The front's rows below a header. Empty with one metric."""
    front = objectives.front(trials) if objectives.has_several_metrics else []
    rows = [
        [f"{trial.number}{' *' * (trial.number == winner)}", *cells]
        for trial, cells in zip(front, value_rows(objectives, front), strict=True)
    ]
    return [["trial", *objectives.names], *rows] if rows else []


def front_text(objectives: Objectives) -> str:
    rivals = "trial that meets the constraints" if objectives.constraints else "trial"
    return f"No {rivals} is better than one of these in one metric and as good in the rest."


def constraints_text(objectives: Objectives, trials: Sequence[Trial]) -> str:
    scored = complete(trials)
    if not (past := sum(not objectives.allows(trial) for trial in scored)):
        return ""
    return (
        nearest_text(objectives, trials) if past == len(scored) else breach_text(past, len(scored))
    )


def breach_text(past: int, scored: int) -> str:
    return f"{past:,} of the {scored:,} complete trials break a constraint, and cannot win."


def nearest_text(objectives: Objectives, trials: Sequence[Trial]) -> str:
    """The nearest trial, for when none meets the constraints. Empty if none is complete."""
    if (nearest := objectives.nearest(trials)) is None:
        return ""
    return (
        f"No trial meets the constraints. The nearest is trial {nearest.number}, which has "
        f"{objectives.shortfall(nearest)}. "
        f"Its {objectives.metrics[0]} is {show(nearest.value)}, with "
        f"{settings(nearest.params) or 'the fixed settings'}."
    )


def front_plots(objectives: Objectives, trials: Sequence[Trial], winner: int | None) -> list[Plot]:
    """The first metric against each later one, or each constrained value."""
    scored = complete(trials)
    front = objectives.front(trials) if objectives.has_several_metrics else []
    groups = {
        "pruned": [trial for trial in scored if not objectives.allows(trial)],
        "complete": [trial for trial in scored if objectives.allows(trial)],
        "guide": front,
        "winner": [trial for trial in scored if trial.number == winner],
    }
    words = {"winner": "winner", "guide": "front", "complete": "others"}
    words["pruned"] = "breaks a constraint"
    legend = {role: word for role, word in words.items() if groups[role]}
    first, plots = objectives.metrics[0], []
    for name in objectives.names[1:]:
        points = {
            role: sorted((v[name], v[first]) for v in map(objectives.values, group) if name in v)
            for role, group in groups.items()
        }
        series = [Series(role, each) for role, each in points.items()]
        if list(objectives.metrics[1:]) == [name]:
            series.insert(0, Series("guide", points["guide"], is_line=True))
        across = [x for each in points.values() for x, _ in each]
        is_wide = bool(across) and 0 < 10 * min(across) < max(across)
        plots.append(Plot(f"{first} against {name}", name, first, series, legend, x_log=is_wide))
    return plots


def _number(value: float, digits: int) -> str:
    return f"{value:,}" if isinstance(value, int) else show(value, digits)
