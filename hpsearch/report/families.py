"""The comparison of several model families, as a table and in words."""

from hpsearch.report.text import duration
from hpsearch.results.summary import FamilyResult, Summary
from hpsearch.spec.dimensions import show


def table(summary: Summary) -> list[list[str]]:
    """A heading and a row for each family, or nothing for a study of one."""
    if not summary.families:
        return []
    weights = summary.model.families if summary.model else {}
    rows = [["family", "trials", "time", "best trial", "validation", "test", "in the model"]]
    rows += [
        [
            each.name,
            f"{each.trials:,}",
            duration(each.seconds),
            "" if each.best is None else str(each.best),
            "" if each.value is None else show(each.value),
            show(each.score.value) if each.score and summary.test else "",
            f"{weights[each.name]:.0%}" if each.name in weights else "",
        ]
        for each in summary.families
    ]
    filled = [any(column[1:]) for column in zip(*rows, strict=True)]
    return [[cell for cell, is_kept in zip(row, filled, strict=True) if is_kept] for row in rows]


def text(summary: Summary) -> str:
    if not summary.families:
        return ""
    first, *others = summary.families
    rows = "test" if summary.test else "validation"
    said = [_against(first, each, rows) for each in others]
    if any(each.behind for each in others):
        said.append("Each family is scored by its best trial, with no blend.")
    return " ".join(filter(None, said))


def _against(first: FamilyResult, other: FamilyResult, rows: str) -> str:
    if other.best is None:
        return f"No trial of {other.name} is complete."
    if (gap := other.behind) is None:
        return ""
    names, value, low, high = (first.name, other.name), gap.value, gap.low, gap.high
    if value < 0:
        names, value, low, high = (other.name, first.name), -value, -high, -low
    verb = "beats" if low > 0 else "leads"
    return (
        f"On the same {rows} rows, {names[0]} {verb} {names[1]} by {show(value)} (95% interval "
        f"{show(low)} to {show(high)}){'' if low > 0 else ', which is within the noise'}."
    )
