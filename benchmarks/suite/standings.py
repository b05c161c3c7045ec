"""Results as Markdown. `results[table][contestant]` lists a result for each split, or none."""

from statistics import fmean, geometric_mean, median
from typing import NamedTuple


class Goal(NamedTuple):
    ours: str
    against: str
    mean: float
    """The most that the geometric mean of our error over theirs may be."""
    worst: float | None = None
    is_median: bool = False
    """Whether `mean` bounds the median instead."""


GOALS = [
    Goal("ours-60", "untuned", 0.95),
    Goal("ours-60", "catboost", 0.975, worst=1.08),
    Goal("ours-60", "autogluon", 1.0),
    Goal("ours-10", "lightgbm", 1.0),
    Goal("ours-240", "ours-60", 0.995),
]


def _mean(splits, field="error"):
    return fmean(split[field] for split in splits)


def _markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def ratios(results, goal):
    return {
        table: _mean(row[goal.ours]) / _mean(row[goal.against])
        for table, row in results.items()
        if row.get(goal.ours) and row.get(goal.against)
    }


def errors_table(results, goals=GOALS):
    """Each error with its seconds, and each ratio that a goal is about."""
    names = list(dict.fromkeys(name for row in results.values() for name in row if row[name]))
    compared = {f"{g.ours} / {g.against}": found for g in goals if (found := ratios(results, g))}

    def cell(splits):
        return f"{_mean(splits):.4g} ({_mean(splits, 'seconds'):.0f} s)" if splits else ""

    rows = [
        [table, *(cell(row.get(name)) for name in names)]
        + [f"{found[table]:.3f}" if table in found else "" for found in compared.values()]
        for table, row in results.items()
    ]
    return _markdown(["Table", *names, *compared], rows)


def goals_table(results, goals=GOALS):
    """A goal is judged only when every table that enters both contestants has their results."""
    rows = []
    for goal in goals:
        found = ratios(results, goal)
        due = sum(goal.ours in row and goal.against in row for row in results.values())
        asked = f"A median of {goal.mean}" if goal.is_median else f"{goal.mean}"
        asked += f", and no table over {goal.worst}" if goal.worst else ""
        cells = ["", "", "", ""]
        if found:
            mean, worst = geometric_mean(found.values()), max(found, key=found.get)
            middle = median(found.values())
            is_met = (middle if goal.is_median else mean) <= goal.mean
            is_met = is_met and (not goal.worst or found[worst] <= goal.worst)
            met = "" if len(found) < due else "yes" if is_met else "no"
            cells = [f"{middle:.3f}", f"{mean:.3f}", f"{found[worst]:.3f} ({worst})", met]
        rows.append([goal.ours, goal.against, f"{len(found)} of {due}", asked, *cells])
    header = ["Ours", "Against", "Tables", "Asked", "Median", "Geometric mean", "Worst", "Met"]
    return _markdown(header, rows)


def tuning_lines(results):
    """A table of several splits counts by the share of them where tuning helped."""
    lines = []
    for name in sorted({goal.ours for goal in GOALS}):
        shares = [
            fmean(split["verdict"] == "helped" for split in row[name])
            for row in results.values()
            if row.get(name)
        ]
        if shares:
            lines.append(f"- {name}: tuning helped on {fmean(shares):.0%} of {len(shares)} tables.")
    return "\n".join(lines)
