"""Data files, each under the name that it came with. Equal files share their place on the disk."""

import hashlib
import os
import re
import shutil
import time
import unicodedata
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from pathlib import Path

from anyio import to_thread

from hpsearch.service.folder import ServiceFolder
from hpsearch.utils.atomic import sync_folder
from hpsearch.utils.errors import InputError

MAX_BYTES = 2 * 2**30
_ID = re.compile(r"[0-9a-f]{64}")
_CONTENT_DIGITS, _NAME_DIGITS = 48, 16
_SECONDS_TO_BE_USED = 24 * 3600
_NAME_BYTES, _SUFFIX_CHARACTERS = 240, 12
# Control characters, and those that would turn the text around the name.
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def content_of(file_id: str) -> str:
    """The part of an ID that equal files share. The rest stands for the name."""
    return file_id[:_CONTENT_DIGITS]


def cut_to(text: str, size: int) -> str:
    """The start of a text that fits so many bytes."""
    return text.encode()[:size].decode(errors="ignore")


def file_name(given: str) -> str:
    """The name without any folder, and fit for the disk. macOS sends accents decomposed."""
    name = unicodedata.normalize("NFC", _UNFIT.sub("_", re.split(r"[/\\]", given)[-1])).strip(". ")
    stem, ending = name[:-_SUFFIX_CHARACTERS], name[-_SUFFIX_CHARACTERS:]
    return cut_to(stem, _NAME_BYTES - len(ending.encode())) + ending or "data"


class Uploads:
    def __init__(self, folder: ServiceFolder) -> None:
        self.folder = folder

    async def add(self, name: str, chunks: AsyncIterator[bytes]) -> str:
        """Store a file, and return its ID."""
        digest, name = hashlib.sha256(), file_name(name)
        with self.folder.scratch_folder() as scratch:
            with (scratch / name).open("wb") as file:
                async for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
                if not file.tell():
                    raise InputError("the file is empty.")
                file.flush()
                await to_thread.run_sync(os.fsync, file.fileno())
            content = content_of(digest.hexdigest())
            file_id = content + hashlib.sha256(name.encode()).hexdigest()[:_NAME_DIGITS]
            await to_thread.run_sync(self._share, content, scratch / name)
            await to_thread.run_sync(sync_folder, scratch)
            if (place := self.folder.files / file_id).exists():
                place.touch()
            else:
                scratch.rename(place)
        await to_thread.run_sync(sync_folder, self.folder.files)
        return file_id

    def path(self, file_id: str) -> Path | None:
        found = (self.folder.files / file_id).glob("*") if _ID.fullmatch(file_id) else ()
        return next(iter(found), None)

    def remove_all_but(self, used: Collection[str]) -> None:
        """A recent one stays, as its study may be on its way."""
        for place in self.folder.files.iterdir():
            if place.name not in used and time.time() - place.stat().st_mtime > _SECONDS_TO_BE_USED:
                shutil.rmtree(place.rename(self.folder.scratch()), ignore_errors=True)

    def _share(self, content: str, new: Path) -> None:
        """Make a new file a link to an equal one. Where that fails, it stays a copy."""
        with suppress(OSError, StopIteration), self.folder.scratch_folder() as scratch:
            (scratch / "link").hardlink_to(next(self.folder.files.glob(f"{content}*/*")))
            (scratch / "link").replace(new)
