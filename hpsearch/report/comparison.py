"""Runs side by side, as text."""

from hpsearch.report.outcome import interval_text
from hpsearch.report.text import aligned
from hpsearch.results.evaluation.comparing import Difference, SideBySide
from hpsearch.utils.terminal import printable


def comparison_text(found: SideBySide) -> str:
    way = "lower" if found.direction == "minimize" else "higher"
    gains = [
        [f"{each.run} over {each.other}", interval_text(each), _verdict(each)]
        for each in found.differences
    ]
    lines = [
        f"Test {found.metric} ({way} is better), on the same {found.rows:,} rows:",
        *aligned([[each.run, interval_text(each)] for each in found.runs]),
        "",
        "Gains, paired row by row:",
        *aligned(gains),
        "The intervals allow for the noise of the test rows, and not for that of training.",
        *found.warnings,
    ]
    return printable("\n".join(lines))


def _verdict(difference: Difference) -> str:
    return f"{difference.better} is better" if difference.better else "no clear difference"
