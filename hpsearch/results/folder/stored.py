"""A run as it stands on disk, for reading. This is safe while it runs."""

from pathlib import Path

from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.staleness import stale_caveat
from hpsearch.search.storage.database import Database
from hpsearch.search.storage.store import read_trials
from hpsearch.spec.trial import Trial
from hpsearch.utils.run_files import DATABASE


class StoredRun:
    def __init__(self, run: Path) -> None:
        self.folder, self.spec, self.summary = RunFolder.find(run)
        self.caveat = stale_caveat(run)
        self.database = Database(self.folder / DATABASE, self.spec.search.storage)

    def trials(self) -> list[Trial]:
        return read_trials(self.database, self.summary.name)
