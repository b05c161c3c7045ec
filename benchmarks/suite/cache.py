"""Results as small files, by table, split and contestant, so that a run can stop and go on."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.suite.catalogue import saved
from hpsearch.data.dataset import load_dataset
from hpsearch.spec.data import DataSpec, ValidationSpec

FEW_ROWS, SPLITS_OF_A_SMALL_TABLE = 1000, 8


@cache
def split_name(folder, table, seed):
    """It changes with the training and test rows, so that no result outlives its split."""
    dataset = load_dataset(DataSpec(**saved(table, folder)), ValidationSpec(), seed)
    held = [dataset.fingerprint, dataset.resolved.splits, len(dataset.test)]
    return f"{seed}-{hashlib.sha256(json.dumps(held).encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Cache:
    folder: Path

    def splits(self, table):
        """The seeds that a table is judged on."""
        rows = Path(saved(table, self.folder)["path"]).read_bytes().count(b"\n") - 1
        return range(SPLITS_OF_A_SMALL_TABLE if rows < FEW_ROWS else 1)

    def file(self, table, split, key):
        name = split_name(self.folder, table, split)
        return self.folder / "results" / table / name / f"{key}.json"

    def results(self, table, key):
        """One for each split, or none while any is missing."""
        files = [self.file(table, split, key) for split in self.splits(table)]
        is_whole = all(file.exists() for file in files)
        return [json.loads(file.read_text()) for file in files] if is_whole else []

    def fill(self, table, key, contestant):
        for split in self.splits(table):
            if (file := self.file(table, split, key)).exists():
                continue
            with tempfile.TemporaryDirectory() as scratch:
                written = {"data": saved(table, self.folder), "seed": split}
                result = contestant(written, Path(scratch))
            file.parent.mkdir(parents=True, exist_ok=True)
            (partial := file.with_suffix(".partial")).write_text(json.dumps(result))
            partial.replace(file)
