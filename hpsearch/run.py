"""A study from file to model."""

import math
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch import clock
from hpsearch.engines.choice import start_engine
from hpsearch.errors import SearchError
from hpsearch.garbage import uncollected
from hpsearch.listener import Listener
from hpsearch.results.folder import RunFolder
from hpsearch.results.summary import Best, Finding, Summary, TestScore, Verdict
from hpsearch.spec.source import StudySource
from hpsearch.trial import Trial

if TYPE_CHECKING:
    import pandas as pd

    from hpsearch.results.model import TunedModel


@dataclass(frozen=True)
class StudyResult:
    """What `run_study` returns.

    Attributes
    ----------
    best : record or None
        The winner's `number`, `params` and `value`. None only if no trial ended in time.
    test : record or None
        The `value` on the test rows, with `low` and `high`. None without test rows or a model.
    model : TunedModel or None
        The saved model, as `load_model` gives it.
    trials : DataFrame
        One row for each trial.
    findings : list of records
        Each has a `kind`, its `evidence` and its `advice`.
    warnings : list of str
    folder : Path
        The run folder.
    verdict : record or None
        Its `kind` and `text`, and the gains from `tuning` and from `blending`.
    cuts : list of str
        What was given up to end on time.
    """

    best: Best | None
    test: TestScore | None
    model: "TunedModel | None"
    trials: "pd.DataFrame"
    findings: list[Finding]
    warnings: list[str]
    folder: Path
    verdict: Verdict | None = None
    cuts: list[str] = field(default_factory=list)


def run_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    verbose: bool = False,
) -> StudyResult:
    """Run a study, or go on with it, as `hpsearch run` does.

    Parameters
    ----------
    study : path or mapping
        A study file, or a mapping of the same keys. Its `time_limit` counts from this call.
    out : path, optional
        The run folder. By default it is ``runs/<name>``.
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    StudyResult
        Its attributes are `best`, `test`, `verdict`, `model`, `trials`, `findings`, `warnings`,
        `cuts` and `folder`.

    Raises
    ------
    ValueError
        If the study or its data is wrong.
    RuntimeError
        If the search fails.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from hpsearch import run_study
    >>> study = {"data": {"dataset": "iris"}, "search": {"trials": 3}, "final": "best"}
    >>> with TemporaryDirectory() as folder:
    ...     result = run_study(study, out=folder)
    >>> len(result.trials)
    3
    >>> result.test.value < result.test.constant.value
    True
    """
    began = clock.now()
    from hpsearch.results.trial_table import trial_table
    from hpsearch.views.progress import TerminalListener

    source = StudySource(study if isinstance(study, Mapping) else Path(study))
    folder = RunFolder.for_study(source.spec, None if out is None else Path(out))
    summary, trials = run(source, folder, TerminalListener() if verbose else Listener(), began)
    model = None
    if summary.model:
        from hpsearch.results.model_file import load_model

        # The study names its estimator, so its types are trusted as the study is.
        model = load_model(folder.path, summary.model.trust)
    return StudyResult(
        summary.best,
        summary.test,
        model,
        trial_table(trials),
        summary.findings,
        summary.warnings,
        folder.path,
        summary.verdict,
        summary.cuts,
    )


def run(
    source: StudySource, folder: RunFolder, listener: Listener, began: float
) -> tuple[Summary, list[Trial]]:
    """The study's time limit counts from `began`."""
    spec = source.spec
    end = began + (spec.time_limit or math.inf)
    with source.locating_errors(), closing(listener), folder.claim(spec), ExitStack() as stack:
        engine = stack.enter_context(closing(start_engine(spec)))

        with uncollected():  # These imports are slow, and the workers make theirs meanwhile.
            from hpsearch.prepare import prepare
            from hpsearch.session import Session, run_session

        trials_folder, earlier = (folder / "trials").resolve(), folder.earlier_run()
        study = clock.awaited(lambda: prepare(spec, trials_folder, earlier, end), end)
        if not study.done():
            raise SearchError(
                f"the time limit of {spec.time_limit:g} s ended while hpsearch was starting and "
                "reading the data. Raise `time_limit`."
            )
        return run_session(Session(study.result(), folder, engine, listener, end), spec)
