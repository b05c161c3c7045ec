"""Finding studies, for the API and the list."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from hpsearch.service.queue.studies import Entry, StudyState, folded

_NoneIfEmpty = BeforeValidator(lambda given: given or None)
Count = Annotated[int, Field(le=2**31)]


class StudyFilter(BaseModel):
    mine: bool = Field(False, description="Only your own.")
    owner: str = ""
    state: Annotated[StudyState | None, _NoneIfEmpty] = None
    tag: list[str] = Field([], description="Repeat it for the studies that have them all.")
    match: str = Field("", description="A part of the name, in any case.")

    def page_of(
        self, entries: Sequence[Entry], user: str, offset: int, limit: int | None
    ) -> list[Entry]:
        """It looks no further than the page's end, so a long queue costs no more than a short."""
        return list(islice(self._matches(entries, user), offset, limit and offset + limit))

    def _matches(self, entries: Sequence[Entry], user: str) -> Iterator[Entry]:
        found, state, text = iter(entries), self.state, folded(self.match)
        if text:
            found = (each for each in found if text in each.folded_name)
        if tags := {folded(each) for each in self.tag} - {""}:
            found = (each for each in found if tags <= each.folded_tags)
        if state:
            found = (each for each in found if each.state == state)
        if owner := self.owner:
            found = (each for each in found if each.owner == owner)
        return (each for each in found if each.owner == user) if self.mine else found
