"""The result of `hpsearch evaluate` as text."""

from hpsearch.report.outcome import interval_text
from hpsearch.report.text import aligned, counted
from hpsearch.results.evaluation.new_rows import NewScore, Score
from hpsearch.utils.terminal import printable

_MOST_COLUMNS = 30


def new_score_text(found: NewScore) -> str:
    own, test = Score(**found.model_dump()), found.test
    scores = {"new rows": own} | ({"test rows": test} if test else {})
    rows = [[name, interval_text(each), counted(each.rows, "row")] for name, each in scores.items()]
    better = "Lower" if found.direction == "minimize" else "Higher"
    lines = [f"{found.metric}. {better} is better.", *aligned(rows)]
    if found.change:
        lines.append(f"The score is clearly {found.change} than in the test.")
    drift = aligned([[each.column, each.evidence] for each in found.drift[:_MOST_COLUMNS]])
    if (more := len(found.drift) - _MOST_COLUMNS) > 0:
        drift.append(f"  and {more:,} more, which --json lists")
    heading = "Columns that have drifted from the training rows:"
    return printable("\n".join([*lines, "", heading if drift else "No drift was found.", *drift]))
