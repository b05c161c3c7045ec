"""Finished tasks in the run folder, so that neither a kill nor a later run repeats them.

They are a cache: a file that is missing, damaged or from other versions only costs its time again.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsearch.model.file import plain_archive
from hpsearch.model.file.model_file import archive_of
from hpsearch.model.file.stored_types import trusted_types
from hpsearch.objectives.study import Study
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.results.summary import FORMAT
from hpsearch.search.job import Result
from hpsearch.search.storage.identity import meaning
from hpsearch.spec.dimensions import canonical

_SUFFIX = ".task"


class TaskFiles:
    def __init__(self, folder: Path, study: Study, versions: dict[str, str]) -> None:
        # A `decision` can turn an estimator's outputs from votes into margins.
        method = study.metric.outputs.method if isinstance(study, SupervisedStudy) else None
        self._folder = folder
        self._salt = canonical([meaning(study.identity), method, versions, FORMAT])
        self._packages = {name.partition(".")[0] for name in study.spec.families} - {"network"}

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> Result | None:
        try:
            return Result(**self._parsed(self._path(key).read_bytes()))
        except Exception:
            return None

    def put(self, key: str, result: Result) -> None:
        # If the disk is full or skops cannot store the model, saving the final one will say so.
        with suppress(Exception):
            self._folder.mkdir(exist_ok=True)
            self._path(key).write_bytes(archive_of(vars(result)))

    def keep_only(self, keys: Iterable[str]) -> None:
        for path in set(self._folder.glob(f"*{_SUFFIX}")) - set(map(self._path, keys)):
            with suppress(OSError):
                path.unlink()

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(f"{self._salt} {key}".encode()).hexdigest()[:24]
        return self._folder / f"{name}{_SUFFIX}"

    def _parsed(self, content: bytes) -> dict[str, Any]:
        with suppress(plain_archive.NotPlainError):
            return plain_archive.loads(content)
        import skops.io  # Slow to import.

        if self._packages:  # A study that names an estimator runs that package's code anyway.
            found = skops.io.get_untrusted_types(data=content)
            own = [name for name in found if name.partition(".")[0] in self._packages]
            trusted = [*trusted_types(), *own]
        else:
            trusted = [name for name in trusted_types() if not name.startswith("sklearn.")]
        return skops.io.loads(content, trusted=trusted)
