"""The `report` line that would read a program from which nothing was read."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from hpsearch.objectives.command.readers.base import NUMBER
from hpsearch.objectives.command.readers.files import EVENT_FILES
from hpsearch.objectives.command.readers.printed import pattern_line
from hpsearch.objectives.command.readers.tables import rows_of
from hpsearch.spec.writing import flow
from hpsearch.utils.run_files import SUMMARY

_LABELLED = re.compile(
    rf"(?<![\w/.-])([A-Za-z][\w/.-]*(?: \(?[A-Za-z][\w/.-]*\)?){{0,3}})\W{{1,8}}?{NUMBER}"
)
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_MOST_FILES, _MOST_BYTES, _LAST_LINES = 5000, 1 << 24, 300
_OURS = ("params.json", "wandb-log.jsonl")


def hint(metric: str, output: str, folder: Path, directory: Path, began: float) -> str:
    """`folder` is the trial's, `directory` the study's, and `began` the time of its start."""
    for root in (folder, directory):
        for file in _written(root, began):
            key = "tensorboard" if file.match(EVENT_FILES) else "file"
            if key == "file" and not _has_column(file, metric):
                continue
            path = (file.parent if key == "tensorboard" else file).relative_to(root)
            # Such numbers are dates and versions, which the next trial will not have.
            text = re.sub(r"\d+", "*", str(path)).replace("{", "{{").replace("}", "}}")
            text = "{trial_dir}" + f"/{text}" * (text != ".") if root == folder else text
            alone = (
                "" if root == folder else "\nAll trials write there, so set `search.workers: 1`."
            )
            return f"It wrote {file}. To read that, add:\n  report: {flow({key: text})}{alone}"
    lines = re.split(r"[\r\n]+", output)[-_LAST_LINES:]
    labelled = [(line, found) for line in lines for found in _LABELLED.finditer(line[:1000])]
    if not labelled:
        return f"Say where its score is, as in:\n{pattern_line('', 'score is', metric)}"
    line, found = max(reversed(labelled), key=lambda each: _likeness(metric, each[1]))
    paste = pattern_line("", line[found.start() : found.start("number")], metric)
    return f"It printed: {line.strip()[:300]}\nIf the {found['number']} is {metric}, add:\n{paste}"


def _likeness(metric: str, found: re.Match[str]) -> float:
    name, label = (re.sub(r"[\W_]+", " ", each.lower()) for each in (metric, found[1]))
    has_all = all(word in label for word in name.split())
    is_fraction = not found["number"].isdigit()
    return SequenceMatcher(None, name, label).ratio() + has_all + is_fraction / 2


def _written(root: Path, began: float) -> Iterator[Path]:
    def walk() -> Iterator[Path]:
        for place, folders, names in os.walk(root):
            kept = (each for each in folders if not each.startswith("."))
            folders[:] = sorted(each for each in kept if not Path(place, each, SUMMARY).exists())
            yield from (Path(place, name) for name in sorted(names) if name not in _OURS)

    for file in islice(walk(), _MOST_FILES):
        with suppress(OSError):
            if (
                file.suffix in _TABLES or file.match(EVENT_FILES)
            ) and file.stat().st_mtime >= began:
                yield file


def _has_column(file: Path, metric: str) -> bool:
    with suppress(OSError, ValueError), file.open("rb") as content:
        return any(metric in row for row in rows_of(content.read(_MOST_BYTES), [metric], False))
    return False
