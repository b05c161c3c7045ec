"""Data files, stored once each under the hash of their content."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from anyio import to_thread

from hpsearch.service.folder import ServiceFolder
from hpsearch.utils.atomic import sync_folder
from hpsearch.utils.errors import InputError

MAX_BYTES = 2 * 2**30
_ID = re.compile(r"[0-9a-f]{64}")
_SECONDS_TO_BE_USED = 24 * 3600


class Uploads:
    def __init__(self, folder: ServiceFolder) -> None:
        self._folder = folder

    async def add(self, name: str, chunks: AsyncIterator[bytes]) -> str:
        """Store a file, and return its ID. The name only serves in messages."""
        digest = hashlib.sha256()
        plain = re.sub(r"[^\w .-]", "_", name.rpartition("/")[2], flags=re.ASCII).strip(". ")[-100:]
        with self._folder.scratch_folder() as scratch:
            with (scratch / (plain or "data")).open("wb") as file:
                async for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
                if not file.tell():
                    raise InputError("the file is empty.")
                file.flush()
                await to_thread.run_sync(os.fsync, file.fileno())
            await to_thread.run_sync(sync_folder, scratch)
            if (place := self._folder.files / digest.hexdigest()).exists():
                place.touch()
            else:
                scratch.rename(place)
        await to_thread.run_sync(sync_folder, self._folder.files)
        return digest.hexdigest()

    def path(self, file_id: str) -> Path | None:
        found = (self._folder.files / file_id).glob("*") if _ID.fullmatch(file_id) else ()
        return next(iter(found), None)

    def remove_all_but(self, used: Collection[str]) -> None:
        """A recent one stays, as its study may be on its way."""
        for place in self._folder.files.iterdir():
            if place.name not in used and time.time() - place.stat().st_mtime > _SECONDS_TO_BE_USED:
                shutil.rmtree(place.rename(self._folder.scratch()), ignore_errors=True)
