"""Scores that a sweep's program gives to `wandb.log`.

W&B's offline file is written in blocks, far too late for pruning. So the program finds
`wandb_path/wandb.py` first, which loads the real package and copies its numbers to a file of ours.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hpsearch.objectives.command.readers.base import Row
from hpsearch.objectives.command.readers.files import FileReader

_FILE = "wandb-log.jsonl"


class WandbReader(FileReader):
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        super().__init__(folder / _FILE, names)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """What the program needs beside `env`."""
        paths = [str(Path(__file__).with_name("wandb_path")), env.get("PYTHONPATH")]
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "HPSEARCH_WANDB_FILE": str(self._path.absolute()),
            "HPSEARCH_WANDB_NAMES": json.dumps(list(self._names)),
        }

    def read(self, text: str, is_last: bool) -> Iterator[Row]:
        for row in super().read(text, is_last):
            self.source = self.source and "the calls of wandb.log"
            yield row | {"step": None} if row.get("step") == "summary" else row

    def lack(self) -> str:
        return (
            f"the program gave wandb.log no number called '{self._names[0]}'.{self._hint()}".rstrip(
                "."
            )
        )
