"""What a study has made so far, read from its run folder while its process may be writing."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from hpsearch.model.tuned import TunedModel
from hpsearch.report.report import report_html
from hpsearch.results.evaluation.comparing import SideBySide
from hpsearch.results.evaluation.new_rows import NewScore
from hpsearch.results.folder.models import model_of_run
from hpsearch.results.summary import Summary
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.reader import TrialReader
from hpsearch.service.children import run_module
from hpsearch.service.folder import ServiceFolder
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import Trial
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError, RefusedError, SearchError
from hpsearch.utils.extras import has_extra, require_extra

ONNX = "model.onnx"
_KEPT_MODELS, _KEPT_STUDIES = 4, 16
_MOST_TRIAL_FILES = 200
_KEPT_ANSWERS = 1000
Stamp = tuple[tuple[str, int, int], ...]


class StudyResults:
    """Every `name` is that of a study in the queue."""

    def __init__(self, folder: ServiceFolder, allows_code: bool) -> None:
        self._folder, self._allows_code = folder, allows_code
        self._trials = lru_cache(_KEPT_STUDIES)(self._read_trials)
        self._reader = lru_cache(_KEPT_STUDIES)(TrialReader)
        self._spec = lru_cache(_KEPT_STUDIES)(lambda path, stamp: StudySource(path).spec)
        self._summary = lru_cache(_KEPT_STUDIES)(lambda run, stamp: run.summary())
        self._model = lru_cache(_KEPT_MODELS)(self._load_model)
        self._why_no_onnx = lru_cache(_KEPT_ANSWERS)(self._ask_for_a_graph)

    def trials(self, name: str) -> list[Trial]:
        run = self._folder.run(name)
        if not (run / files.STUDY).exists():  # It is written once the database has its tables.
            return []
        return self._trials(name, _stamp(run / files.DATABASE, run / f"{files.DATABASE}-wal"))

    def spec(self, name: str) -> StudySpec | None:
        """The study with its defaults filled in, once it has begun."""
        path = self._folder.run(name) / files.STUDY
        return self._spec(path, stamp) if (stamp := _stamp(path)) else None

    def summary(self, name: str) -> Summary | None:
        run = self._folder.run(name)
        return self._summary(run, _stamp(run / files.SUMMARY))

    def model(self, name: str) -> TunedModel:
        path = self._model_file(name)  # The summary may have a say in the model's caveat.
        return self._model(name, _stamp(path, path.with_name(files.SUMMARY)))

    def names(self, name: str) -> list[str]:
        """A study's files, less the lock, the cache of tasks and SQLite's own."""
        root = self._folder.run(name).path
        return _listed(root, [*root.glob("*"), *root.glob("trials/**/*")])

    def trial_names(self, name: str, number: int) -> list[str]:
        """The first files of one trial. Its own lie before those in its folders."""
        root = self._folder.run(name).path
        return _listed(root, islice(root.glob(f"trials/{number}/**/*"), _MOST_TRIAL_FILES))

    def file(self, name: str, file: str, scratch: Path) -> Path:
        """One that must be made first is made in `scratch`."""
        run = self._folder.run(name)
        if file == ONNX:
            require_extra("onnx")
            self._tool(["export", *self._model_arguments(name), "-o", scratch / ONNX])
            return scratch / ONNX
        path = run.path.joinpath(*file.split("/"))
        is_plain = file.isprintable() and len(file) < 255
        is_listed = is_plain and not file.startswith((".", files.TASKS))
        if not (is_listed and path.resolve() == path and ".." not in path.parts and path.is_file()):
            raise RefusedError(404, f"the study has no file {file!r}.")
        if file in (files.SUMMARY, files.REPORT) and (text := self._as_of_today(name, file)):
            (scratch / file).write_text(text, "utf-8")
            return scratch / file
        if file != files.DATABASE:
            return path
        # Its latest trials may be in the write-ahead log.
        with (
            closing(sqlite3.connect(path)) as live,
            closing(sqlite3.connect(scratch / file)) as copy,
        ):
            live.backup(copy)
        return scratch / file

    def why_no_onnx(self, name: str) -> str | None:
        """Why the model cannot be exported, if it cannot."""
        if not has_extra("onnx"):
            return 'The server lacks an extra: pip install ".[onnx]"'
        return self._why_no_onnx(name, _stamp(self._folder.run(name) / files.MODEL))

    def predictions(
        self, name: str, rows: Path, sheet: str, output: Path, options: Sequence[str]
    ) -> list[str]:
        """Write the predictions, and return the warnings."""
        command = ["predict", *self._model_arguments(name), rows, "-o", output, *options]
        _, said = self._tool([*command, *_sheet_option(sheet)])
        return [line for line in said.splitlines() if line.startswith("Warning")]

    def comparison(self, names: Sequence[str]) -> SideBySide:
        return SideBySide.model_validate_json(self._tool(["compare", "--json", "--", *names])[0])

    def evaluation(self, name: str, rows: Path, sheet: str) -> NewScore:
        run, trust = self._folder.run(name).path, self._model_arguments(name)[1:]
        command = ["evaluate", run, rows, "--json", *trust, *_sheet_option(sheet)]
        return NewScore.model_validate_json(self._tool(command)[0])

    def _as_of_today(self, name: str, file: str) -> str | None:
        """A file made from the migrated summary, since a stored command may hold a secret."""
        run = self._folder.run(name)
        if (summary := run.summary()) and file == files.SUMMARY:
            return summary.model_dump_json(indent=2) + "\n"
        if not (summary and summary.best and summary.best.repeat):
            return None
        spec = StudySource(run / files.STUDY).spec
        return report_html(spec, summary, self.trials(name), run.diagnostics(), run.path)

    def _tool(self, arguments: Sequence[object]) -> tuple[str, str]:
        return run_module("hpsearch", arguments, self._folder.studies)

    def _model_file(self, name: str) -> Path:
        if not (path := self._folder.run(name) / files.MODEL).is_file():
            raise RefusedError(409, "the study has no model, or none yet.")
        return path

    def _model_arguments(self, name: str) -> list[object]:
        return [self._model_file(name), *(f"--trust={each}" for each in self._trusted(name))]

    def _trusted(self, name: str) -> list[str]:
        summary = self._folder.run(name).summary()
        return summary.model.trust if summary and summary.model and self._allows_code else []

    def _ask_for_a_graph(self, name: str, stamp: Stamp) -> str | None:
        from hpsearch.model.onnx.file import refuse_what_has_no_graph  # It needs the extra.

        try:
            refuse_what_has_no_graph(self._load_model(name, stamp))
        except InputError as refusal:
            return str(refusal)[:1].upper() + str(refusal)[1:]
        return None

    def _load_model(self, name: str, stamp: Stamp) -> TunedModel:
        return model_of_run(self._model_file(name), self._trusted(name))

    def _read_trials(self, name: str, stamp: Stamp) -> list[Trial]:
        try:
            return self._reader(Database(self._folder.run(name) / files.DATABASE), name).read()
        except SearchError as error:
            raise RefusedError(409, f"its trials cannot be read: {error}") from None


def _listed(root: Path, found: Iterable[Path]) -> list[str]:
    kept = (each for each in found if each.is_file() and each.resolve() == each)
    names = (each.relative_to(root).as_posix() for each in kept)
    return sorted(n for n in names if not n.startswith((".", f"{files.DATABASE}-")))


def _sheet_option(sheet: str) -> list[str]:
    return [f"--sheet={sheet}"] if sheet else []


def _stamp(*paths: Path) -> Stamp:
    """A value that changes whenever one of the files does."""
    stamps = []
    for path in paths:
        with suppress(FileNotFoundError):
            stamps.append((path.name, (found := path.stat()).st_mtime_ns, found.st_size))
    return tuple(stamps)
