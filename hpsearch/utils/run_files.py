"""The names of the files in a run folder, for code that must not wait for the study's schema."""

DATABASE, STUDY, SUMMARY, TRIALS = "study.db", "study.yaml", "summary.json", "trials.csv"
MODEL, REPORT, NEXT, DIAGNOSTICS = "model.skops", "report.html", "next.yaml", "diagnostics.json"
TASKS, SCORED_TEST, RESOLVED = "tasks", "scored_test.npz", "resolved.json"
PULLED, OUTDATED_MODEL = ".pulled", f"outdated-{MODEL}"
FRESH, REFERENCE = "fresh.yaml", "reference.json"


def error_of(trial: int) -> str:
    """The file with all of a failed trial's reason, such as its traceback."""
    return f"trials/{trial}/error.txt"
