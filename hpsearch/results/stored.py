"""A run as it stands on disk, for reading. This is safe while it runs."""

from pathlib import Path

from hpsearch.results.folder import RunFolder
from hpsearch.results.run_files import DATABASE
from hpsearch.search.database import Database
from hpsearch.search.store import read_trials
from hpsearch.trial import Trial


class StoredRun:
    def __init__(self, run: Path) -> None:
        self.folder, self.spec, self.summary = RunFolder.find(run)
        self.database = Database(self.folder / DATABASE, self.spec.search.storage)

    def trials(self) -> list[Trial]:
        return read_trials(self.database, self.summary.name)
