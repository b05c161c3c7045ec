"""The service's users, and their tokens.

Each token's hash has a file of its own. So revoking needs no room on the disk, and an older
queue.db brings no token back.
"""

import hashlib
import json
import re
import secrets
import threading
import unicodedata
from dataclasses import asdict, dataclass
from pathlib import Path

from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.studies import ADMIN_NAME, Entry
from hpsearch.utils.atomic import replace_file, sync_folder
from hpsearch.utils.errors import InputError, RefusedError, did_you_mean
from hpsearch.utils.process_group import TOKEN_VARIABLE

_MOST_TOKENS, _MOST_NAME = 1000, 64


@dataclass(frozen=True)
class User:
    name: str
    is_admin: bool = False

    def may_change(self, entry: Entry) -> bool:
        """Whether they may cancel, resume or delete a study, or run its trials."""
        return self.is_admin or entry.owner == self.name


ADMIN = User(ADMIN_NAME, is_admin=True)


class Users:
    def __init__(self, folder: ServiceFolder, token: str) -> None:
        """`token` is the server's own, and so `admin`'s. Its hash is not stored."""
        self._folder, self._lock = folder, threading.Lock()
        stored = {path.stem: _read_user(path) for path in folder.tokens.glob("[!.]*.json")}
        self.by_digest = stored | {_digest(token): ADMIN}
        """It is replaced and never changed, so it can be read without the lock."""

    def find(self, token: str) -> User | None:
        return self.by_digest.get(_digest(token))

    def add(self, name: str, is_admin: bool) -> tuple[User, str]:
        """The new user and their token, which cannot be had again."""
        user, token = User(_checked(name), is_admin), secrets.token_hex(24)
        with self._lock:
            for other in self.by_digest.values():
                if other.name.casefold() == user.name.casefold():
                    message = f"{other.name!r} has a token. Revoke it first, or use another name."
                    raise RefusedError(409, message, "name")
            if len(self.by_digest) >= _MOST_TOKENS:
                raise RefusedError(429, f"there are {_MOST_TOKENS:,} tokens. Revoke some.")
            replace_file(self._folder.tokens / f"{_digest(token)}.json", json.dumps(asdict(user)))
            self.by_digest = self.by_digest | {_digest(token): user}
        return user, token

    def revoke(self, name: str) -> None:
        """Their studies stay theirs, for a new token of the same name."""
        if (name := unicodedata.normalize("NFC", name)) == ADMIN_NAME:
            raise RefusedError(
                409,
                f"this is the server's own token. To replace it, change {TOKEN_VARIABLE} or remove "
                "the file `token`, and restart the server.",
            )
        with self._lock:
            digests = {user.name: digest for digest, user in self.by_digest.items()}
            if name not in digests:
                raise RefusedError(404, f"{name!r} has no token. {did_you_mean(name, digests)}")
            (self._folder.tokens / f"{digests[name]}.json").unlink(missing_ok=True)
            sync_folder(self._folder.tokens)
            self.by_digest = {d: user for d, user in self.by_digest.items() if user.name != name}


def _digest(token: str) -> str:
    """A token is too long to guess, so its hash need be neither slow nor salted."""
    return hashlib.sha256(token.encode(errors="backslashreplace")).hexdigest()


def _checked(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    # Scripts such as Devanagari need their marks, which \w leaves out.
    unmarked = "".join(each for each in name if not unicodedata.category(each).startswith("M"))
    if len(name) > _MOST_NAME or not re.fullmatch(r"\w[\w.@+-]*( [\w.@+-]+)*", unmarked):
        message = f"write 1 to {_MOST_NAME} letters or digits, with any of _ . @ + - between them."
        raise InputError(message, "name")
    return name


def _read_user(path: Path) -> User:
    try:
        return User(**json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged. Remove it, and add that token again.") from None
