"""One run of a study in its folder: a pilot if time is short, the search, the plan, the results."""

from hpsearch.results.summary import Summary
from hpsearch.run.concluding import draw_conclusions
from hpsearch.run.searching import opened_store, search
from hpsearch.run.session import Searched, Session
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import Trial
from hpsearch.utils.run_files import REPORT

__all__ = ["Searched", "Session", "end_session", "opened_store", "run_session"]


def run_session(session: Session, written: StudySpec) -> tuple[Summary, list[Trial]]:
    """`written` is the study as the user gave it."""
    return end_session(session, search(session), written)


def end_session(
    session: Session, searched: Searched, written: StudySpec
) -> tuple[Summary, list[Trial]]:
    draw_conclusions(session, searched, written)
    from hpsearch.report.report import report_html  # The first trial need not wait for Jinja.

    folder, summary, trials = (
        session.folder,
        session.recorder.summary,
        list(searched.context.trials),
    )
    html = report_html(
        session.study.spec,
        summary,
        trials,
        folder.diagnostics(),
        folder.path,
        session.recorder.effects,
    )
    folder.write(REPORT, html)
    return summary, trials
