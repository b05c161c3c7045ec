"""One run of a study in its folder: the search, then the results."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from hpsearch.engines.base import Engine
from hpsearch.errors import SearchError
from hpsearch.listener import Listener
from hpsearch.nn import ensure_compiled
from hpsearch.objectives.network import NetworkObjective
from hpsearch.results import folder as files
from hpsearch.results.conclusion import Conclusion, best_of, conclude
from hpsearch.results.effects import effects
from hpsearch.results.finalists import BLEND_CANDIDATES
from hpsearch.results.findings import Case, advise
from hpsearch.results.folder import RunFolder
from hpsearch.results.next_study import next_study
from hpsearch.results.summary import FORMAT, Basis, DataSummary, FinalModel, Summary
from hpsearch.results.trial_table import trial_table
from hpsearch.search.coordinator import Coordinator, Ending, SearchPlan
from hpsearch.search.database import Database
from hpsearch.search.history import LAG
from hpsearch.search.store import StudyKey, open_store, require_trials
from hpsearch.spec.study import StudySpec, yaml_text
from hpsearch.study import Study
from hpsearch.tables.writing import csv_text
from hpsearch.trial import State, Trial, count_states, ranked

_PACKAGES = ("hpsearch", "numpy", "numba", "scikit-learn", "optuna")
_ENDINGS = {
    Ending.TIMEOUT: "The timeout ended the search.",
    Ending.PATIENCE: "The search ran out of patience: the best trial had stood for long enough.",
    Ending.EXHAUSTED: "The space is used up: every setting in it has been tried.",
}


class Session:
    def __init__(self, study: Study, folder: RunFolder, listener: Listener) -> None:
        self._study, self._folder, self._listener = study, folder, listener
        self._summary = folder.summary() or self._first_summary()

    def search(self, engine: Engine) -> Coordinator:
        study, spec, listener = self._study, self._study.spec, self._listener
        for note in study.description():
            listener.note(note)
        for warning in study.warnings:
            listener.warn(warning)
        if isinstance(study.objective, NetworkObjective):
            notice = "Compiling the training loop, once for this install. It takes up to 25 s."
            ensure_compiled(lambda: listener.note(notice))
        engine.load(study.objective)
        if not engine.size():
            listener.note("The cluster has no workers yet. Trials start when one joins.")
        elif spec.search.reproducible and engine.size() > LAG:
            listener.warn(f"A reproducible search keeps at most {LAG} workers busy.")

        database = Database(self._folder / files.DATABASE, spec.search.storage)
        if not (self._folder / files.SUMMARY).exists():
            self._update_summary()  # It marks the folder as ours, so it comes first.
        if _scored(self._summary.trials):
            require_trials(database, spec.name)
        key = StudyKey(spec.name, study.direction, study.identity)
        with open_store(database, key, study.space) as store:
            for warning in store.warnings:
                listener.warn(warning)
            self._folder.write(files.STUDY, yaml_text(spec.as_mapping()))
            keep = {"ensemble": BLEND_CANDIDATES, "best": 1}.get(str(spec.final), 0)
            plan = SearchPlan(
                study.space, spec.search, study.direction, spec.seed, study.steps, keep
            )
            coordinator = Coordinator(plan, engine, store)
            earlier = [t for t in coordinator.trials if t.number not in coordinator.abandoned]
            listener.search_starts(
                earlier, coordinator.planned, spec.search.timeout, study.direction
            )
            self._record(coordinator.trials)
            try:
                ending = coordinator.run(listener.trial_stored)
            except BaseException:
                with suppress(SearchError):  # The first error is the one to tell.
                    self._record(store.trials)
                raise
        self._record(coordinator.trials)
        if ending in _ENDINGS and study.space.dimensions:
            listener.note(_ENDINGS[ending])
        return coordinator

    def finish(self, written: StudySpec, coordinator: Coordinator, engine: Engine) -> Summary:
        """`written` is the study as the user gave it."""
        from hpsearch.views.report import report_html  # The first trial need not wait for Jinja.

        study, folder, trials = self._study, self._folder, coordinator.trials
        basis = Basis(trials=_finished(count_states(trials)), final=str(study.spec.final))
        has_its_model = self._summary.model is None or (folder / files.MODEL).exists()
        if self._summary.concluded == basis and has_its_model:
            self._listener.note("No trial is new, so the results stand. Raise --trials for more.")
        else:
            self._warn_of_failures(trials, coordinator.abandoned)
            looks = self._summary.test.looks if self._summary.test else 0
            ending = conclude(study, trials, coordinator.kept, engine, self._listener, looks)
            self._store(written, ending, trials, basis)
        html = report_html(study.spec, self._summary, trials, folder.diagnostics(), folder.path)
        folder.write(files.REPORT, html)
        return self._summary

    def _store(
        self, written: StudySpec, ending: Conclusion, trials: Sequence[Trial], basis: Basis
    ) -> None:
        study, folder = self._study, self._folder
        model = self._save_model(ending)
        if ending.test and ending.test.looks > 1:
            self._listener.warn(
                f"The test rows have now scored {ending.test.looks} models of this study. If "
                "their scores guided your changes, the test score is optimistic."
            )
        found = effects(study.space.dimensions, trials, study.direction)
        advice = advise(Case(study.spec, study.kind, trials, found, ending.diagnostics))
        if text := next_study(written, study.spec, advice, ending.best.params):
            folder.write(files.NEXT, text)
        folder.write(files.DIAGNOSTICS, ending.diagnostics)
        # The summary goes last: until it is written, the next run concludes again.
        self._update_summary(
            best=ending.best,
            test=ending.test,
            finalists=ending.finalists,
            model=model,
            findings=[each.finding for each in advice],
            has_next=text is not None,
            concluded=basis,
        )

    def _save_model(self, ending: Conclusion) -> FinalModel | None:
        if ending.model is None:
            if (self._folder / files.MODEL).exists():
                self._listener.warn(f"{files.MODEL} is that of an earlier run.")
            return None
        from hpsearch.results.model_file import model_bytes  # skops is slow to import.

        try:
            content, trust = model_bytes(ending.model)
        except Exception as error:
            self._listener.warn(f"The model cannot be saved: skops cannot store it ({error}).")
            return None
        self._folder.write(files.MODEL, content)
        kind = "best" if len(ending.model.members_) == 1 else "ensemble"
        return FinalModel(kind=kind, members=ending.members, trust=trust)

    def _warn_of_failures(self, trials: Sequence[Trial], abandoned: set[int]) -> None:
        failed = [t for t in trials if t.state == State.FAIL and not t.diverged]
        if failed := [trial for trial in failed if trial.number not in abandoned]:
            reason = failed[-1].reason.partition("\n")[0]
            self._listener.warn(f"{len(failed)} trial(s) failed. The last: {reason}")

    def _record(self, trials: Sequence[Trial]) -> None:
        self._folder.write(files.TRIALS, csv_text(trial_table(trials)))
        changes: dict[str, Any] = {"trials": count_states(trials)}
        if self._summary.concluded is None and (best := ranked(trials, self._study.direction)):
            changes["best"] = best_of(self._study, best[0])
        self._update_summary(**changes)

    def _update_summary(self, **changes: Any) -> None:
        if "concluded" in changes or self._summary.concluded is None:
            versions = {"Python": platform.python_version()} | {n: version(n) for n in _PACKAGES}
            changes |= {"warnings": list(self._listener.warnings), "versions": versions}
        if not _scored(self._summary.trials):  # Without scores, the study may have changed.
            changes["first_format"] = self._summary.first_format
            self._summary = self._first_summary()
        self._summary = self._summary.model_copy(update=changes | {"format": FORMAT})
        self._folder.write(files.SUMMARY, self._summary)

    def _first_summary(self) -> Summary:
        spec, learning = self._study.spec, self._study.learning
        return Summary(
            name=spec.name,
            metric=str(spec.metric),
            direction=self._study.direction,
            data=DataSummary.of(learning.dataset) if learning else None,
            trials=count_states([]),
        )


def _scored(counts: dict[str, int]) -> int:
    return counts.get(State.COMPLETE, 0) + counts.get(State.PRUNED, 0)


def _finished(counts: dict[str, int]) -> int:
    return _scored(counts) + counts.get(State.FAIL, 0)
