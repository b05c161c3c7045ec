"""The run folder: finding it, holding it for one run, and replacing its files atomically."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from hpsearch.results.repeating import with_repetition
from hpsearch.results.summary import FORMAT, Diagnostics, Record, Summary
from hpsearch.spec.resolved import Resolved, flat_settings
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import StudySpec
from hpsearch.utils import migrations
from hpsearch.utils.atomic import replace_file, sync_folder
from hpsearch.utils.errors import InputError, SearchError
from hpsearch.utils.migrations import check_format
from hpsearch.utils.run_files import (
    DATABASE,
    DIAGNOSTICS,
    MODEL,
    NEXT,
    REFERENCE,
    REPORT,
    RESOLVED,
    SCORED_TEST,
    STUDY,
    SUMMARY,
    TRIALS,
)

_OURS = (
    DATABASE,
    STUDY,
    TRIALS,
    MODEL,
    REPORT,
    NEXT,
    DIAGNOSTICS,
    SCORED_TEST,
    RESOLVED,
    REFERENCE,
)
_LOCK = ".lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def for_study(cls, spec: StudySpec, out: Path | None) -> Self:
        return cls(Path("runs", spec.name) if out is None else out.expanduser())

    @classmethod
    def find(cls, run: Path) -> tuple[Self, StudySpec, Summary]:
        """A run folder with its study and summary, from the folder or its study file."""
        written = None
        if run.is_file() and run.name in (*_OURS, SUMMARY) and (run.parent / SUMMARY).is_file():
            run = run.parent
        elif run.suffix == ".skops":
            raise InputError(f"{run} is a model without its run. Name the run folder.")
        elif run.is_file():
            written = StudySource(run).spec
            default = cls.for_study(written, None).path
            run = default if default.is_dir() else run.parent / default
        folder = cls(run)
        if (summary := folder.summary()) is None or not (folder / STUDY).is_file():
            raise InputError(
                f"there is no run in {run}. Start one with `hpsearch run`, or name the folder "
                "that was given to --out."
            )
        spec = StudySource(run / STUDY).spec
        if written and written.search.storage and spec.search.storage:
            # Only the user's own file has the password.
            search = spec.search.model_copy(update={"storage": written.search.storage})
            spec = spec.model_copy(update={"search": search})
        return folder, spec, summary

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @contextmanager
    def claim(self, spec: StudySpec, wait: float = 0) -> Iterator[None]:
        """Hold the folder for one run. The lock ends with the process, however that ends.

        Whoever holds it now is given `wait` seconds to end.
        """
        lock = FileLock(self / _LOCK, timeout=wait)
        is_new = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            sync_folder(self.path.parent)
            if not os.access(self.path, os.W_OK):
                raise PermissionError(errno.EACCES, "the folder is read-only")
            lock.acquire()
        except Timeout:
            raise InputError(
                f"another run is using {self.path}. Wait for it, or use another --out."
            ) from None
        except OSError as error:
            message = f"cannot write in {self.path}: {error.strerror}. Use another --out."
            raise InputError(message) from None
        try:
            self._check_holds(spec)
            yield
        finally:
            if is_new and not (self / SUMMARY).exists():
                with suppress(OSError):
                    (self / _LOCK).unlink()
                    self.path.rmdir()
            lock.release()

    def of_trial(self, number: int) -> str | None:
        """The whole path of a trial's folder, if it has one."""
        folder = (self / "trials" / str(number)).resolve()
        return str(folder) if folder.is_dir() else None

    def summary(self) -> Summary | None:
        try:
            stored = json.loads((self / SUMMARY).read_bytes())
            check_format(stored.get("format"), FORMAT, str(self / SUMMARY))
            summary = Summary.model_validate(current := migrations.summary(stored))
            if (best := summary.best) and best.folder:  # The run may have been moved.
                best = best.model_copy(update={"folder": self.of_trial(best.number)})
                summary = summary.model_copy(update={"best": best})
            is_unchanged = current.get("best") == stored.get("best")
            return summary if is_unchanged else self._repeatable(summary)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except InputError:
            raise
        except (OSError, ValueError, AttributeError):
            raise InputError(
                f"{self / SUMMARY} cannot be read, or is not a summary by hpsearch. "
                "Restore a copy, or use another --out."
            ) from None

    def resolved(self, storage: str | None) -> Resolved | None:
        """What the run resolved, unless it has no score and so has settled nothing."""
        if (summary := self.summary()) is None or not (self / STUDY).is_file():
            return None
        has_record, has_scores, identity = (self / RESOLVED).is_file(), summary.has_scores, None
        if not (has_record and has_scores):  # After a crash, the summary may lag behind.
            from hpsearch.search.storage.database import Database  # It loads SQLAlchemy.
            from hpsearch.search.storage.store import read_identity

            with suppress(*[] if has_scores else [SearchError]):  # It may have no tables yet.
                identity = read_identity(Database(self / DATABASE, storage), summary.name)
            if identity is None:
                return None
        if identity and not has_record:
            stored = json.loads((self / SUMMARY).read_bytes())
            settings = flat_settings(StudySource(self / STUDY).spec)
            return Resolved.model_validate(migrations.resolved(stored, settings, identity))
        try:
            return Resolved.model_validate_json((self / RESOLVED).read_bytes())
        except (OSError, ValueError):
            raise InputError(
                f"{self / RESOLVED} cannot be read. Restore a copy, or delete it to have the "
                "split made again."
            ) from None

    def diagnostics(self) -> Diagnostics:
        try:
            return Diagnostics.model_validate_json((self / DIAGNOSTICS).read_bytes())
        except (OSError, ValueError):
            return Diagnostics()

    def write(self, name: str, content: str | bytes | Record) -> None:
        if isinstance(content, Record):
            content = content.model_dump_json(indent=2) + "\n"
        try:
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            replace_file(self / name, content)
        except OSError as error:
            raise SearchError(
                f"cannot write {self / name}: {error.strerror}. Finished trials are kept: "
                "mend that, then run the same command."
            ) from None

    def _repeatable(self, summary: Summary) -> Summary:
        """The summary with the lines that repeat its winner, made again from the study."""
        assert summary.best is not None
        with suppress(InputError):
            best = with_repetition(summary.best, StudySource(self / STUDY).spec)
            return summary.model_copy(update={"best": best})
        return summary

    def _check_holds(self, spec: StudySpec) -> None:
        """Refuse a folder in which this study would overwrite something else."""
        summary = self.summary()
        if summary is None:
            if taken := [name for name in _OURS if (self / name).exists()]:
                raise InputError(
                    f"{self.path} is not a run folder, and a run would overwrite its "
                    f"{', '.join(taken)}. Use another --out."
                )
        elif summary.name != spec.name:
            raise InputError(
                f"{self.path} holds the study '{summary.name}', and this one is '{spec.name}'. "
                "Use another --out, or set `name` to go on with that one.",
                "name",
            )
