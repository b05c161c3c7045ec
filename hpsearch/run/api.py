"""A study from file to model."""

import gc
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import (
    Best,
    Finalist,
    Finding,
    FrontTrial,
    Leaks,
    Summary,
    TestScore,
    Verdict,
)
from hpsearch.search.backends.choice import start_backend
from hpsearch.search.listener import Listener
from hpsearch.spec.from_python import FromPython
from hpsearch.spec.resolved import Resolved
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import Trial
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.imports import import_sklearn

if TYPE_CHECKING:
    import pandas as pd

    from hpsearch.model.tuned import TunedModel


@dataclass(frozen=True)
class StudyResult:
    """What `run_study` returns.

    Attributes
    ----------
    best : record or None
        The winner's `number`, `params` and `value`, and the `folder` with a program's or a
        function's files. None only if no trial ended in time.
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
    front : list of records
        With several metrics, the trials that no other beats on all of them. Each has a `number`,
        `params`, and `values` in the order of the metrics.
    leaks : record or None
        The `columns` that may give the target away, and the score `without` them.
    stopped_by : str or None
        Why the search stopped: 'budget', 'timeout', 'patience', 'target' or 'exhausted'.
    finalists : list of records
        The trials that ran again on fresh seeds, the winner first. Each has a `number` and its
        `values` and, with `search.seeds`, their `mean` with its `low` and `high`.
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
    front: list[FrontTrial] = field(default_factory=list)
    leaks: Leaks | None = None
    stopped_by: str | None = None
    finalists: list[Finalist] = field(default_factory=list)
    _html: str | None = field(default=None, repr=False, compare=False)

    def _repr_html_(self) -> str | None:
        return self._html


def run_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    verbose: bool | None = None,
    data: Any = None,
    test: Any = None,
    function: Callable[..., Any] | None = None,
    same_code: bool = False,
    mlflow: str | None = None,
) -> StudyResult:
    """Run a study, or go on with it, as `hpsearch run` does.

    Parameters
    ----------
    study : path or mapping
        A study file, or a mapping of the same keys. Its `time_limit` counts from this call.
    out : path, optional
        The run folder. By default it is ``runs/<name>``.
    verbose : bool, optional
        Show progress: in a notebook's cell, or else on standard error. By default, only a
        notebook shows it.
    data : DataFrame or Table, optional
        The rows, from pandas, Polars or Arrow, in place of the study's `data.path`. The index
        is ignored, and the frame is neither changed nor stored.
    test : DataFrame or Table, optional
        The test rows, in place of the study's `data.test`.
    function : callable, optional
        What to tune, in place of a model. It gets each setting as a keyword argument. It returns
        a number or a mapping of numbers, or yields them so that it can be pruned.
    same_code : bool, default False
        Say that the last edit of the function, script or estimator changes no score, so that the
        trials from before it still count. The run folder remembers this.
    mlflow : str, optional
        A tracking URI. The study and its trials are logged there, as nested runs, once it ends.

    Returns
    -------
    StudyResult
        Its attributes are `best`, `test`, `verdict`, `model`, `trials`, `findings`, `warnings`,
        `cuts`, `front`, `leaks`, `stopped_by`, `finalists` and `folder`. A notebook shows it as a
        summary.

    Raises
    ------
    ValueError
        If the study or its data is wrong.
    RuntimeError
        If the search fails, or no trial keeps to the study's `constraints`.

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
    written = study if isinstance(study, Mapping) else Path(study)
    source = StudySource(written, from_python=FromPython(data, test, function))
    folder = RunFolder.for_study(source.spec, None if out is None else Path(out))
    with logged(mlflow, folder.path, lambda text: None):
        make = partial(run, source, folder, began=began, same_code=same_code)
        return result_of(make, folder, verbose)


@contextmanager
def logged(uri: str | None, folder: Path, tell: Callable[[str], None]) -> Iterator[None]:
    """Log a run to MLflow once it has ended or failed, if there is a URI."""
    if uri is None:
        yield
        return
    from hpsearch.run.mlflow_runs import check_uri, log_run

    check_uri(uri)
    try:
        yield
    except SearchError:
        with suppress(InputError, SearchError):  # The first error is the one to tell.
            tell(log_run(uri, folder, "failed"))
        raise
    try:
        tell(log_run(uri, folder))
    except SearchError as error:
        raise SearchError(
            f"{error} The run is whole in {folder}. Run it again to log it."
        ) from None


def result_of(
    make: Callable[[Listener], tuple[Summary, list[Trial]]], folder: RunFolder, verbose: bool | None
) -> StudyResult:
    """Make a run in `folder` for a caller in Python."""
    try:
        summary, trials = make(_listener(verbose))
    except KeyboardInterrupt:  # Where in our code it landed is of no use to anyone.
        raise KeyboardInterrupt("Finished trials are kept: run it again to go on.") from None
    from hpsearch.report.notebook import result_html
    from hpsearch.results.trial_table import trial_table

    model = None
    if summary.model:
        from hpsearch.results.folder.models import load_model

        # The study names its estimator, so its types are trusted as the study is.
        model = load_model(folder.path, summary.model.trust)
    return StudyResult(
        summary.best,
        summary.test,
        model,
        trial_table(trials, summary.objectives),
        summary.findings,
        summary.warnings,
        folder.path,
        summary.verdict,
        summary.cuts,
        summary.front,
        summary.leaks,
        summary.stopped_by,
        summary.finalists,
        result_html(summary, trials, folder.path),
    )


def _listener(verbose: bool | None) -> Listener:
    from hpsearch.report.notebook import NotebookListener, is_in_a_notebook
    from hpsearch.report.progress import TerminalListener

    if is_in_a_notebook() and (verbose or verbose is None):
        return NotebookListener()
    return TerminalListener() if verbose else Listener()


def run(
    source: StudySource,
    folder: RunFolder,
    listener: Listener,
    began: float,
    same_code: bool = False,
    inherited: Resolved | None = None,
) -> tuple[Summary, list[Trial]]:
    """Prepare the study, search, and end the run. Its time limit counts from `began`."""
    spec = source.spec
    end = began + (spec.time_limit or math.inf)
    with source.locating_errors(), closing(listener), folder.claim(spec), ExitStack() as stack:
        backend = stack.enter_context(closing(start_backend(spec)))

        with _uncollected():  # These imports are slow, and the workers make theirs meanwhile.
            import_sklearn()
            from hpsearch.run.resuming import prepare_run
            from hpsearch.run.searching import search
            from hpsearch.run.session import Session

        given = source.from_python
        study = clock.awaited(lambda: prepare_run(spec, folder, end, given, inherited), end)
        if not study.done():
            raise SearchError(
                f"the time limit of {spec.time_limit:g} s ended while hpsearch was starting and "
                "reading the data. Raise `time_limit`."
            )
        session = Session(study.result(), folder, backend, listener, end, same_code)
        outcome = search(session)
        from hpsearch.run.ending import end_run  # The session has loaded it beside the trials.

        return end_run(session, outcome, spec), list(outcome.trials)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the garbage collector away from what imports make, and count that as old."""
    if not gc.isenabled() or gc.get_freeze_count():  # The caller has its own arrangement.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # Into the oldest generation, unexamined.
        gc.enable()
