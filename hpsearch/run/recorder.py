"""Writing a run's files as it goes."""

import platform
import zipfile
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from hpsearch.data.io.writing import csv_text
from hpsearch.final.model import FinalModel
from hpsearch.model.file.model_file import model_bytes
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.evaluation.drift import Reference
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.repeating import with_repetition
from hpsearch.results.summary import (
    FORMAT,
    NO_TRIAL,
    Best,
    CacheKey,
    DataSummary,
    Finalist,
    Interval,
    ModelSummary,
    Summary,
    front_of,
)
from hpsearch.results.trial_table import trial_table
from hpsearch.search.listener import Listener
from hpsearch.spec.trial import BlendEntry, Trial, count_states
from hpsearch.utils import run_files as files

if TYPE_CHECKING:  # The first trial need not wait for these.
    from hpsearch.results.advice.advise import Advice
    from hpsearch.results.evaluation.evaluate import Evaluation

_ROWS_TO_CHECK_A_FILE = 200
_PACKAGES = ("hpsearch", "numpy", "numba", "scikit-learn", "optuna")


class Recorder:
    def __init__(self, study: Study, folder: RunFolder, listener: Listener) -> None:
        self._study, self._folder, self._listener = study, folder, listener
        self.versions = {"Python": platform.python_version()} | {n: version(n) for n in _PACKAGES}
        self._data = DataSummary.of(study.dataset) if isinstance(study, SupervisedStudy) else None
        self.summary = folder.summary() or self._first_summary()

    @cached_property
    def reference(self) -> Reference:
        """What the rows of the saved model are like, for `hpsearch evaluate`."""
        study = self._study
        assert isinstance(study, SupervisedStudy)
        return Reference.of_dataset(study.dataset, learns_test=study.spec.refit == "all")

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
        changes: dict[str, Any] = {"front": front_of(objectives, trials)}
        if self.summary.concluded is None:
            best = objectives.ranked(trials)
            changes["best"] = self._best(best[0]) if best else None
        self.update(trials=count_states(trials), constraints=objectives.constraints, **changes)

    def write_results(
        self,
        winner: Trial | None,
        final: FinalModel | None,
        evaluation: "Evaluation",
        advice: "Advice",
        cuts: list[str],
        key: CacheKey,
        stopped_by: str | None,
        reruns: Sequence[Finalist] = (),
    ) -> None:
        model = self._save_final(final)
        if advice.next_study:
            self._folder.write(files.NEXT, advice.next_study)
        self._folder.write(files.DIAGNOSTICS, evaluation.diagnostics)
        if evaluation.scored_test:
            self._folder.write(files.SCORED_TEST, evaluation.scored_test.content())
        finalists = final.selection.finalists if final and final.selection else {}
        estimate = reruns[0].mean if reruns else advice.estimate
        # The summary goes last: until it is written, the next run makes the results again.
        self.update(
            best=self._best(winner, estimate) if winner else None,
            test=evaluation.test,
            looks=evaluation.test.looks if evaluation.test else self.summary.looks,
            verdict=evaluation.verdict,
            leaks=evaluation.leaks,
            families=evaluation.families,
            finalists=[Finalist(number=n, values=values) for n, values in finalists.items()]
            or list(reruns),
            model=model,
            decision=evaluation.decision,
            interval_caveats=getattr(final.tuned, "interval_caveats_", []) if final else [],
            columns=evaluation.importance.columns,
            columns_note=evaluation.importance.note,
            findings=advice.findings,
            more_trials=advice.more_trials,
            cuts=cuts,
            stopped_by=stopped_by or self.summary.stopped_by,
            has_next=advice.next_study is not None,
            concluded=key,
        )

    def write_report(self, trials: Sequence[Trial], advice: "Advice | None" = None) -> Summary:
        from hpsearch.report.report import report_html  # The first trial need not wait for Jinja.

        spec, folder, known = self._study.spec, self._folder, self._folder.diagnostics()
        importance = advice.importance if advice else None
        html = report_html(spec, self.summary, trials, known, folder.path, importance)
        folder.write(files.REPORT, html)
        return self.summary

    def add_warnings(self) -> None:
        """Add this run's warnings, for its caller, beside results that an earlier run stored."""
        warnings = dict.fromkeys([*self.summary.warnings, *self._listener.warnings])
        self.summary = self.summary.model_copy(update={"warnings": list(warnings)})

    def save_model(self, final: FinalModel, is_early: bool = True) -> list[str]:
        """The types that a user must name to load it. One that would not load replaces nothing."""
        rows = final.study.dataset.train.X
        some = rows.iloc[:: len(rows) // _ROWS_TO_CHECK_A_FILE + 1]
        content, trust = model_bytes(final.saved, some, is_early)
        self._folder.write(files.MODEL, content)
        return trust

    def withdraw_model(self) -> None:
        """Keep an earlier run's model under a name by which it cannot pass for this run's."""
        (self._folder / files.REFERENCE).unlink(missing_ok=True)
        if (self._folder / files.MODEL).exists():
            (self._folder / files.MODEL).replace(self._folder / files.OUTDATED_MODEL)
            self._listener.note(f"The earlier model is kept as {files.OUTDATED_MODEL}.")

    def update(self, **changes: Any) -> None:
        if "concluded" in changes or self.summary.concluded is None:
            changes |= {"warnings": list(self._listener.warnings), "versions": self.versions}
        changes["data"] = self._data  # The positive class may change between runs.
        if not self.summary.has_scores:  # The study may have changed.
            kept = {"trials": self.summary.trials, "looks": self.summary.looks}
            self.summary = self._first_summary().model_copy(update=kept)
        self.summary = self.summary.model_copy(update=changes | {"format": FORMAT})
        self._folder.write(files.SUMMARY, self.summary)

    def _best(self, winner: Trial, estimate: Interval | None = None) -> Best:
        assert winner.value is not None
        part, params = self._study.split(winner.params)
        params, names = dict(params), part.kind.encoding_parameters
        encoding = {name: params.pop(name) for name in names if name in params}
        best = Best(
            number=winner.number,
            family=part.family,
            params=params,
            encoding=encoding,
            value=winner.value,
            estimate=estimate,
            folder=self._folder.of_trial(winner.number),
        )
        return with_repetition(best, self._study.spec)

    def _save_final(self, final: FinalModel | None) -> ModelSummary | None:
        if final is None:
            self.withdraw_model()
            return None
        members = final.with_test or final.members
        trust, student = self.save_model(final, is_early=False), members[0].run.job.params
        reference = self.reference
        if final.study.folds.with_test and not final.with_test:
            reference = Reference.of_dataset(final.study.dataset, learns_test=False)
        self._folder.write(files.REFERENCE, reference.model_dump_json())
        kind = "best" if len(members) == 1 else "ensemble"
        return ModelSummary(
            kind="compact" if final.distilled_from else kind,
            members={NO_TRIAL if n is None else n: w for n, w in final.weights_by_trial.items()},
            families=final.weights_by_family,
            trust=trust,
            blend=[
                BlendEntry(n, weight, run.job.ramps, run.task.params if n is None else {})
                for run, weight in final.blend
                for n in [run.task.trial]
            ],
            is_refit=bool(self._study.given_blend),
            size=(self._folder / files.MODEL).stat().st_size,
            layers=student["hidden_layer_sizes"] if final.distilled_from else None,
            learnt_test_rows=bool(final.with_test),
        )

    def _first_summary(self) -> Summary:
        spec, objectives = self._study.spec, self._study.objectives
        return Summary(
            name=spec.name,
            metric=objectives.metrics[0],
            direction=objectives.direction,
            later_metrics=dict(zip(objectives.metrics[1:], objectives.directions[1:], strict=True)),
            constraints=objectives.constraints,
            data=self._data,
            trials=count_states([]),
        )
