"""A run in Jupyter: one output that is kept up to date, and the result as HTML."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hpsearch.report.tally import Tally
from hpsearch.report.text import counted
from hpsearch.results.summary import Summary
from hpsearch.search.listener import Listener
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import Trial
from hpsearch.utils.run_files import REPORT

_SECONDS_BETWEEN_UPDATES = 0.2


def is_in_a_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class NotebookListener(Listener):
    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        super().__init__()
        self._output, self._shown_at = DisplayHandle(), 0.0
        self._notes: list[str] = []
        self._tally: Tally | None = None
        self._status = "Starting"
        self._output.display(self._bundle(), raw=True)

    def note(self, text: str) -> None:
        self._notes.append(text)
        self._update()

    def warn(self, text: str) -> None:
        super().warn(text)
        self._update()

    def stage(self, text: str) -> None:
        self._status = text
        self._update()

    def search_starts(
        self,
        earlier: Sequence[Trial],
        planned: int | None,
        timeout: float | None,
        objectives: Objectives,
    ) -> None:
        self._tally = Tally(earlier, planned, timeout, objectives)
        done = self._tally.done_before
        self.stage(f"Resuming after {counted(done, 'finished trial')}" if done else "Searching")

    def trial_paused(self, trial: Trial) -> None:
        super().trial_paused(trial)
        self.trial_stored(trial)

    def trial_stored(self, trial: Trial) -> None:
        assert self._tally is not None
        self._tally.add(trial)
        if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_UPDATES:
            self._update()

    def close(self) -> None:
        error = sys.exception()
        if isinstance(error, KeyboardInterrupt):
            self._status = "Interrupted. Finished trials are kept: run the cell again to go on"
        else:
            self._status = "Stopped" if error else "Done"
        with suppress(KeyboardInterrupt):
            self._update()

    def _update(self) -> None:
        self._output.update(self._bundle(), raw=True)
        self._shown_at = time.monotonic()

    def _bundle(self) -> dict[str, str]:
        from hpsearch.report.report import template

        line = f"{self._status}. {self._tally or ''}".strip()
        html = template("notebook_progress.html").render(
            line=line,
            share=self._tally.share_done if self._tally else 0,
            notes=self._notes,
            warnings=self.warnings,
        )
        return {"text/plain": line, "text/html": html}


def result_html(summary: Summary, trials: Sequence[Trial], folder: Path) -> str:
    from hpsearch.report import outcome
    from hpsearch.report.front import constraints_text, front_rows
    from hpsearch.report.report import template

    return template("notebook_result.html").render(
        summary=summary,
        counts=outcome.trial_counts(trials),
        choice=outcome.choice_text(summary),
        verdict=outcome.verdict_text(summary),
        leak=outcome.leak_text(summary),
        scores=outcome.score_rows(summary),
        limits=constraints_text(summary.objectives, trials),
        front=front_rows(summary.objectives, trials, summary.best.number if summary.best else None),
        report=folder / REPORT,
    )
