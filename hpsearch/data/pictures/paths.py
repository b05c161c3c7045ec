"""Finding the pictures that a table's column names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from hpsearch.data.io.cells import Cells
from hpsearch.data.io.limits import MAX_FILES
from hpsearch.data.io.table import name_key
from hpsearch.data.pictures.picture import SUFFIXES
from hpsearch.spec.data import NO_PATHS_VARIABLE, NO_PICTURES
from hpsearch.utils.errors import InputError

_SAMPLE, _MOST_SUBFOLDERS = 20, 100


def names_pictures(cells: Cells) -> bool:
    """Whether most cells end as a picture's name does. The disk is not looked at."""
    names = _sample(cells.texts)
    return 2 * sum(name.lower().endswith(SUFFIXES) for name in names) > len(names)


class Finder:
    """The files of one table, which is `source`. A frame's paths start at the working directory."""

    def __init__(self, source: Path) -> None:
        self.may_look = not os.environ.get(NO_PATHS_VARIABLE)
        self._source = source
        self._listings: dict[Path, dict[str, str]] = {}

    def has_any(self, cells: Cells) -> bool:
        return self.may_look and bool(self._roots(cells))

    def files(self, column: str, cells: Cells) -> list[Path]:
        """Each row's file, which need not exist."""
        if not self.may_look:
            raise InputError(NO_PICTURES)
        if len(cells) > MAX_FILES:
            raise InputError(f"it names more than the limit of {MAX_FILES:,} files.")
        codes = np.full(len(cells), -1) if cells.codes is None else cells.codes
        if len(empty := np.flatnonzero(codes < 0)):
            raise InputError(
                f"column {column!r} names no picture in {len(empty):,} row(s), the first being "
                f"data row {empty[0] + 1:,}. Fill them in, or remove those rows."
            )
        root, *others = self._roots(cells) or [self._source.parent]
        if others:
            raise InputError(
                f"the pictures in column {column!r} could be those in {root} or in {others[0]}. "
                "Start each path with its folder."
            )
        files = [self._file(root, name) for name in cells.texts]
        return [files[code] for code in codes]

    def _roots(self, cells: Cells) -> list[Path]:
        """The nearest folder that has most of the pictures, or several that are as near."""
        names, most, best = _sample(cells.texts), 0, []
        for folders in self._places():
            counts = [sum(os.path.isfile(self._file(f, n)) for n in names) for f in folders]  # noqa: PTH113
            if max(counts, default=0) > most:
                most = max(counts)
                best = [f for f, count in zip(folders, counts, strict=True) if count == most]
            if 2 * most > len(names):
                break
        return best

    def _places(self) -> Iterator[list[Path]]:
        folder = self._source.absolute().parent
        yield from ([each] for each in (folder, folder / self._source.stem, folder.parent))
        yield [Path.cwd()]
        inside = (folder / name for name in self._listing(folder).values() if name[0] != ".")
        yield list(islice(filter(os.path.isdir, inside), _MOST_SUBFOLDERS))

    def _file(self, root: Path, name: str) -> Path:
        """A table from Windows has backslashes and any case, and our reader tidies blanks."""
        if os.path.lexists(path := root / name):
            return path
        for part in Path(os.path.expanduser(name.replace("\\", "/"))).parts:  # noqa: PTH111
            is_exact = os.path.lexists(root / part)
            root /= part if is_exact else self._listing(root).get(name_key(part), part)
        return root

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError, ValueError):
                self._listings[folder] = {
                    name_key(f.name): f.name for f in sorted(folder.iterdir())
                }
        return self._listings[folder]


def _sample(names: Sequence[str]) -> Sequence[str]:
    return names[:: max(len(names) // _SAMPLE, 1)]
