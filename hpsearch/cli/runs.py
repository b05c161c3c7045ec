"""The commands that read a run folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hpsearch.cli.common import AsJson, RunPath, Trusted, tell
from hpsearch.utils.terminal import printable

if TYPE_CHECKING:
    from hpsearch.results.folder.stored import StoredRun


def show(run: RunPath, as_json: AsJson = False) -> None:
    """Print the leaderboard, also while the study runs."""
    from hpsearch.report.outcome import outcome_json, outcome_text

    stored = _stored(run)
    summary, trials = stored.summary, stored.trials()
    print(
        outcome_json(summary, trials) if as_json else outcome_text(summary, trials, stored.folder)
    )


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN RUN...", help="Run folders, or their study files.")
    ],
    as_json: AsJson = False,
    trust: Trusted = None,
) -> None:
    """Set runs side by side, with paired differences on the same test rows."""
    from hpsearch.report.comparison import comparison_text
    from hpsearch.results.evaluation.comparing import compare_runs

    found = compare_runs(runs, trust or ())
    print(found.model_dump_json(indent=2) if as_json else comparison_text(found))


def report(run: RunPath) -> None:
    """Write report.html."""
    from hpsearch.report.report import report_html
    from hpsearch.utils.run_files import PULLED, REPORT

    stored = _stored(run)
    folder = stored.folder
    html = report_html(
        stored.spec, stored.summary, stored.trials(), folder.diagnostics(), folder.path
    )
    folder.write(REPORT, html)
    if (folder / PULLED).exists():
        from hpsearch.service.client.pulling import count_as_pulled

        count_as_pulled(folder.path, REPORT)
    print(printable(str(folder / REPORT)))


def dashboard(
    run: RunPath,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8080,
    host: Annotated[str, Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
) -> None:
    """Serve the study in Optuna Dashboard."""
    from hpsearch.search.storage.dashboard import serve

    serve(_stored(run).database, host, port, announce=tell)


def _stored(run: Path) -> "StoredRun":
    from hpsearch.results.folder.stored import StoredRun

    if caveat := (stored := StoredRun(run)).caveat:
        tell(f"Warning: {caveat}")
    return stored
