"""One run of a study in its folder: a pilot if time is short, the search, the plan, the results."""

from hpsearch.results.run_files import REPORT
from hpsearch.results.summary import Summary
from hpsearch.session.concluding import draw_conclusions
from hpsearch.session.searching import opened_store, search
from hpsearch.session.state import Searched, Session
from hpsearch.spec.study import StudySpec
from hpsearch.trial import Trial

__all__ = ["Searched", "Session", "end_session", "opened_store", "run_session"]


def run_session(session: Session, written: StudySpec) -> tuple[Summary, list[Trial]]:
    """`written` is the study as the user gave it."""
    return end_session(session, search(session), written)


def end_session(
    session: Session, searched: Searched, written: StudySpec
) -> tuple[Summary, list[Trial]]:
    draw_conclusions(session, searched, written)
    from hpsearch.views.report import report_html  # The first trial need not wait for Jinja.

    folder, summary, trials = (
        session.folder,
        session.recorder.summary,
        list(searched.outlook.trials),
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
