"""A study from file to model."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch.engines.choice import start_engine
from hpsearch.listener import Listener
from hpsearch.results.folder import RunFolder
from hpsearch.results.summary import Best, Finding, Summary, TestScore
from hpsearch.spec.source import StudySource
from hpsearch.trial import Trial

if TYPE_CHECKING:
    import pandas as pd

    from hpsearch.results.model import TunedModel


@dataclass(frozen=True)
class StudyResult:
    best: Best
    """The winner's `number`, `params` and `value`."""
    test: TestScore | None
    """The `value` on the test rows, with `low` and `high`."""
    model: "TunedModel | None"
    trials: "pd.DataFrame"
    findings: list[Finding]
    warnings: list[str]
    folder: Path


def run_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    verbose: bool = False,
) -> StudyResult:
    """Run or resume a study file, or a mapping of the same keys, as `hpsearch run` does.

    Bad input raises a ValueError, and a search that fails a RuntimeError.
    """
    from hpsearch.results.model_file import load_model
    from hpsearch.results.trial_table import trial_table
    from hpsearch.views.progress import TerminalListener

    source = StudySource(study if isinstance(study, Mapping) else Path(study))
    folder = RunFolder.for_study(source.spec, None if out is None else Path(out))
    summary, trials = run(source, folder, TerminalListener() if verbose else Listener())
    assert summary.best is not None
    # The study names its estimator, so its types are trusted as the study is.
    model = load_model(folder.path, summary.model.trust) if summary.model else None
    table = trial_table(trials)
    return StudyResult(
        summary.best, summary.test, model, table, summary.findings, summary.warnings, folder.path
    )


def run(source: StudySource, folder: RunFolder, listener: Listener) -> tuple[Summary, list[Trial]]:
    spec = source.spec
    with source.locating_errors(), closing(listener), folder.claim(spec), ExitStack() as stack:
        engine = stack.enter_context(closing(start_engine(spec)))

        # These imports are slow, and the workers make theirs meanwhile.
        from hpsearch.prepare import prepare
        from hpsearch.session import Session

        study = prepare(spec, (folder / "trials").resolve(), folder.earlier_run())
        session = Session(study, folder, listener)
        coordinator = session.search(engine)
        return session.finish(spec, coordinator, engine), coordinator.trials
