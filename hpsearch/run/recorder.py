"""Writing a run's files as it goes."""

import platform
import zipfile
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import pandas as pd

from hpsearch.data.io.writing import csv_text
from hpsearch.model.file.model_file import model_bytes
from hpsearch.model.tuned import TunedModel
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.advice.findings import Case, advise
from hpsearch.results.advice.importance import Effect, effects
from hpsearch.results.advice.next_study import next_study
from hpsearch.results.advice.ranges import is_legal
from hpsearch.results.evaluation.conclusion import Conclusion, best_of
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import FORMAT, CacheKey, DataSummary, FinalModel, Summary, front_of
from hpsearch.results.trial_table import trial_table
from hpsearch.search.listener import Listener
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial, count_states
from hpsearch.utils import run_files as files

_ROWS_TO_CHECK_A_FILE = 200
_PACKAGES = ("hpsearch", "numpy", "numba", "scikit-learn", "optuna")


class Recorder:
    def __init__(self, study: Study, folder: RunFolder, listener: Listener) -> None:
        self._study, self._folder, self._listener = study, folder, listener
        self.versions = {"Python": platform.python_version()} | {n: version(n) for n in _PACKAGES}
        self.effects: dict[str, Effect] | None = None  # For the report, once they are known.
        self.summary = folder.summary() or self._first_summary(FORMAT)

    @property
    def has_scores(self) -> bool:
        counts = self.summary.trials
        return bool(counts.get(State.COMPLETE) or counts.get(State.PRUNED))

    @property
    def looks(self) -> int:
        """How many of the study's models have been scored. Format 1 has it only with the score."""
        return self.summary.test.looks if self.summary.test else self.summary.looks

    def model_is_lost(self) -> bool:
        """Whether the summary describes a model whose file is missing or damaged."""
        if self.summary.model is None:
            return False
        try:
            with zipfile.ZipFile(self._folder / files.MODEL) as archive:
                return archive.testzip() is not None or "schema.json" not in archive.namelist()
        except Exception:  # Damage raises errors of many kinds.
            return True

    def record(self, trials: Sequence[Trial]) -> None:
        objectives = self._study.objectives
        self._folder.write(files.TRIALS, csv_text(trial_table(trials, objectives)))
        for trial in trials:
            if "\n" in trial.reason and not (self._folder / files.error_of(trial.number)).exists():
                self._folder.write(files.error_of(trial.number), f"{trial.reason}\n")
        changes: dict[str, Any] = {
            "trials": count_states(trials),
            "constraints": objectives.constraints,
        }
        changes["front"] = front_of(objectives, trials)
        if self.summary.concluded is None:
            best = objectives.ranked(trials)
            changes["best"] = best_of(self._study, best[0]) if best else None
        self.update(**changes)

    def conclude(
        self, written: StudySpec, ending: Conclusion, trials: Sequence[Trial], basis: CacheKey
    ) -> None:
        """`written` is the study as the user gave it."""
        study, folder, advice, text = self._study, self._folder, [], None
        model = self._final_model(ending)
        if ending.best:
            self.effects = found = effects(study.space.dimensions, trials, study.direction)
            known, verdict, legal = ending.diagnostics, ending.verdict, partial(is_legal, study)
            advice = advise(Case(study.spec, study.kind, trials, found, known, verdict, legal))
            settings = ending.best.params | ending.best.encoding
            if text := next_study(written, study.spec, advice, settings):
                folder.write(files.NEXT, text)
        folder.write(files.DIAGNOSTICS, ending.diagnostics)
        if ending.scored_test:
            folder.write(files.SCORED_TEST, ending.scored_test.content())
        # The summary goes last: until it is written, the next run concludes again.
        self.update(
            best=ending.best,
            test=ending.test,
            looks=ending.test.looks if ending.test else self.looks,
            verdict=ending.verdict,
            finalists=ending.finalists,
            model=model,
            decision=ending.decision,
            data=DataSummary.of(study.dataset) if isinstance(study, SupervisedStudy) else None,
            interval_caveats=getattr(ending.model, "interval_caveats_", []),
            columns=ending.explanation.columns,
            columns_note=ending.explanation.note,
            findings=[each.finding for each in advice],
            cuts=ending.cuts,
            has_next=text is not None,
            concluded=basis,
        )

    def add_warnings(self) -> None:
        """This run's, for its caller, beside results that an earlier run stored."""
        warnings = dict.fromkeys([*self.summary.warnings, *self._listener.warnings])
        self.summary = self.summary.model_copy(update={"warnings": list(warnings)})

    def save_model(self, model: TunedModel, is_early: bool = True) -> list[str]:
        """The types that a user must name to load it. One that would not load replaces nothing."""
        content, trust = model_bytes(model, self._some_rows(), is_early)
        self._folder.write(files.MODEL, content)
        return trust

    def update(self, **changes: Any) -> None:
        if "concluded" in changes or self.summary.concluded is None:
            changes |= {"warnings": list(self._listener.warnings), "versions": self.versions}
        if isinstance(self._study, SupervisedStudy):  # The positive class may change between runs.
            changes |= {"data": DataSummary.of(self._study.dataset)}
        if not self.has_scores:  # The study may have changed.
            kept = {"trials": self.summary.trials, "looks": self.looks}
            self.summary = self._first_summary(self.summary.first_format).model_copy(update=kept)
        self.summary = self.summary.model_copy(update=changes | {"format": FORMAT})
        self._folder.write(files.SUMMARY, self.summary)

    def _some_rows(self) -> pd.DataFrame:
        assert isinstance(self._study, SupervisedStudy)
        rows = self._study.dataset.train.X
        return rows.iloc[:: len(rows) // _ROWS_TO_CHECK_A_FILE + 1]

    def _final_model(self, ending: Conclusion) -> FinalModel | None:
        if ending.model is None:
            if (self._folder / files.MODEL).exists():
                self._listener.warn(f"{files.MODEL} is that of an earlier run.")
            return None
        trust = self.save_model(ending.model, is_early=False)
        kind = "best" if len(ending.model.members_) == 1 else "ensemble"
        return FinalModel(
            kind="compact" if ending.student_layers else kind,
            members=ending.members,
            trust=trust,
            size=(self._folder / files.MODEL).stat().st_size,
            layers=ending.student_layers,
        )

    def _first_summary(self, first_format: int) -> Summary:
        spec, supervised, objectives = (
            self._study.spec,
            self._study,
            self._study.objectives,
        )
        return Summary(
            first_format=first_format,
            name=spec.name,
            metric=objectives.metrics[0],
            direction=objectives.direction,
            later_metrics=dict(zip(objectives.metrics[1:], objectives.directions[1:], strict=True)),
            data=DataSummary.of(supervised.dataset)
            if isinstance(supervised, SupervisedStudy)
            else None,
            trials=count_states([]),
        )
