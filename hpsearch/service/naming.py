"""A name for a study that was given none."""

import re
from itertools import chain, count
from typing import Any

from hpsearch.service.queue.studies import StudyQueue
from hpsearch.service.uploads import cut_to
from hpsearch.spec.study import MAX_NAME

_STEM_BYTES, _STEM_CHARACTERS = 180, MAX_NAME - 15
_ENDINGS = re.compile(r"(\.[A-Za-z]\w{0,6})?(\.(gz|bz2|xz))?$")


def stem_of(file_name: str) -> str:
    return _ENDINGS.sub("", file_name, count=1)


def free_name(
    queue: StudyQueue, wish: str, study: dict[str, Any] | None = None, owner: str = ""
) -> str:
    """The wish, or with a number after it. `study` keeps a name that `owner` sent it under."""
    plain = "".join(filter(str.isprintable, " ".join(wish.split())))
    stem = cut_to(plain[:_STEM_CHARACTERS], _STEM_BYTES).strip(". ") or "study"
    taken = {
        entry.name.casefold()
        for entry in queue.entries()
        if not (study and entry.owner == owner and entry.study == study | {"name": entry.name})
    }
    # After churn-2 comes churn-3, but sales-2024 is no count.
    numbered = (f"{re.sub(r'-[0-9]{1,2}$', '', stem)}-{number}" for number in count(2))
    return next(name for name in chain([stem], numbered) if name.casefold() not in taken)
