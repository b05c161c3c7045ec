"""A folder of pictures as a table of their paths and classes. No picture is opened here."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hpsearch.data.io.cells import Cells, quote_some, tidy
from hpsearch.data.io.limits import MAX_FILES
from hpsearch.data.io.table import RawTable
from hpsearch.data.pictures.picture import SUFFIXES
from hpsearch.utils.errors import InputError

FILE, LABEL = "file", "label"
_OF_THE_SYSTEM = re.compile(r"(?is)\..*|__MACOSX|@eaDir|Thumbs\.db|desktop\.ini|Icon\r")
_OTHER_PICTURES = (".gif", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".avif", ".pgm")
_PART = re.compile(
    r"(?i)(?:.*[-_ ])?(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?|dev)"
    r"|(?P<test>test(?:ing)?))(?:[-_ ]?(?:set|data|images))?"
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

Parts = tuple[str, ...]
"""A file's path within the folder."""


def list_folder(folder: Path, is_labelled: bool) -> RawTable:
    """Every picture or, if `is_labelled`, those that have a class, with the test rows last."""
    table = RawTable({})
    found = _pictures(folder, table)
    if is_labelled:
        training, test = _training_and_test(found, table)
        labels = training | test
        if not labels:
            raise InputError(
                "its pictures have no classes. Put them in a subfolder for each class, or name a "
                "table of their paths and labels."
            )
        if left := [_spelt(*parts) for parts in found if parts not in labels]:
            table.warnings.append(
                f"Left out {len(left):,} picture(s) in no class's folder: {quote_some(left, 3)}."
            )
        found, table.standard_test_rows = list(labels), len(test)
        table.columns[LABEL] = _classes([_spelt(label) for label in labels.values()])
        table.default_target, table.default_task = [LABEL], "classification"
    return with_files(table, folder, found)


def with_files(table: RawTable, folder: Path, files: Sequence[Parts]) -> RawTable:
    """The table, with these files as its rows' pictures and as its first column."""
    names = [_spelt(*parts) for parts in files]
    cells = Cells(np.full(len(names), np.nan), np.arange(len(names), dtype=np.int32), names)
    table.columns = {FILE: replace(cells, verbatim=pd.Series(names))} | table.columns
    table.picture_column, table.picture_files = FILE, [folder.joinpath(*each) for each in files]
    return table


def _spelt(*parts: str) -> str:
    """A name that is not UTF-8 could not be written out."""
    return os.fsencode("/".join(parts)).decode(errors="backslashreplace")


def _pictures(folder: Path, table: RawTable) -> list[Parts]:
    pictures, others = [], []
    for count, parts in enumerate(_walk(folder, (), frozenset()), 1):
        if count > MAX_FILES:
            raise InputError(f"it holds more than the limit of {MAX_FILES:,} files.")
        if parts[-1].lower().endswith(SUFFIXES):
            pictures.append(parts)
        else:
            others.append(_spelt(*parts))
    if not pictures:
        raise InputError(
            "it is a folder without PNG or JPEG files. If it holds tables, name one of them, or "
            "join them into one."
        )
    if unread := [name for name in others if name.lower().endswith(_OTHER_PICTURES)]:
        table.warnings.append(
            f"Left out {len(unread):,} picture(s) of other formats: {quote_some(unread, 3)}. "
            "Save them as PNG or JPEG."
        )
    if strays := [name for name in others if not name.lower().endswith(_OTHER_PICTURES)]:
        table.notes.append(
            f"Skipped {len(strays):,} file(s) that are no pictures: {quote_some(strays, 3)}."
        )
    return pictures


def _walk(folder: Path, parts: Parts, above: frozenset[Path]) -> Iterator[Parts]:
    """The files in order of name. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) in above or any(real in each.parents for each in above):
        return
    with os.scandir(folder) as entries:
        found = sorted((each.name, each.is_dir()) for each in entries)
    for name, is_folder in found:
        if _OF_THE_SYSTEM.fullmatch(name):
            continue
        if is_folder:
            yield from _walk(folder / name, (*parts, name), above | {real})
        else:
            yield (*parts, name)


def _training_and_test(
    files: list[Parts], table: RawTable
) -> tuple[dict[Parts, str], dict[Parts, str]]:
    """The class of each file that trains, and of each that the folder sets aside for the test."""
    by_folder: dict[str, list[Parts]] = {}
    for parts, name in (whole := _labelled(files, 0)).items():
        by_folder.setdefault(name, []).append(parts)
    roles = {name: found.lastgroup for name in by_folder if (found := _PART.fullmatch(name))}
    depth = _shared_depth(list(whole), 0) + 1
    labelled = {name: _labelled(by_folder[name], depth) for name in roles}
    training, val, test = (
        [name for name in roles if roles[name] == role and labelled[name]]
        for role in ("train", "val", "test")
    )
    if not training or len(roles) == 1:  # Beside `bus` and `car`, `train` is a class.
        return whole, {}
    training, test = (training + val, test) if test else (training, val)
    tests = f", and those in {quote_some(test)} are the standard test set" if test else ""
    table.notes.append(f"The pictures in {quote_some(training)} are for training{tests}.")
    first, second = (
        {parts: label for name in side for parts, label in labelled[name].items()}
        for side in (training, test)
    )
    return first, second


def _labelled(files: list[Parts], depth: int) -> dict[Parts, str]:
    """The folder at this depth that each file is in, if it is in one."""
    inside = [parts for parts in files if len(parts) > depth + 1]
    depth = _shared_depth(inside, depth)
    return {parts: parts[depth] for parts in inside if len(parts) > depth + 1}


def _shared_depth(files: list[Parts], depth: int) -> int:
    """The depth below any folders that only wrap the others, as unzipping leaves them."""
    while len({parts[depth] for parts in files}) == 1:
        inside = [parts for parts in files if len(parts) > depth + 2]
        if 2 * len(inside) <= len(files):
            break
        files, depth = inside, depth + 1
    return depth


def _classes(labels: list[str]) -> Cells:
    """Whatever a folder is called is a class, be it `null` or `5 kg`."""
    cells = Cells.of(np.array(labels, dtype=object), ".", are_labels=True)
    names = sorted(set(map(tidy, labels)))
    if all(map(_NUMBER.fullmatch, names)):
        return cells
    return replace(cells.as_written(names), stored_as="category")
