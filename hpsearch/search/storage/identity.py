"""Comparing a study's identity with the one that its stored scores were made under."""

from typing import Any

from hpsearch.spec.dimensions import canonical, exact
from hpsearch.utils import migrations

SOURCES = "(sources)"
"""The entry for the `Sources`. An edit sets trials aside, and is not refused."""
TYPE_SENSITIVE = "(type-sensitive)"
"""The entry that lists the keys for which 1 and 1.0 differ."""

DATA_NAME = "(data's name)"
"""The entry for what to call the data in a message."""

Identity = dict[str, Any]
Sources = dict[str, list[str]]
"""The digests of each file or function, by name: of its text, and then of what it means."""


def edited(before: Sources, now: Sources) -> list[str]:
    """The sources that differ, by the last digest that both sides have.

    One that only one side has is no edit, since a choice in the space may name a script.
    """
    shared = before.keys() & now.keys()
    if before and not shared:
        return sorted(now)
    return sorted(n for n in shared if len(set([*zip(before[n], now[n], strict=False)][-1])) > 1)


def meaning(identity: Identity) -> Identity:
    """The identity without the digests that a comment would change."""
    sources = identity.get(SOURCES, {})
    return identity | {SOURCES: {name: digests[-1] for name, digests in sources.items()}}


def binding(identity: Identity) -> Identity:
    """The entries that must not change."""
    free = (SOURCES, TYPE_SENSITIVE, DATA_NAME)
    return {key: each for key, each in identity.items() if key not in free}


def changes(before: Identity, now: Identity) -> dict[str, str]:
    """What has changed, in words, by study file key."""
    found, before = {}, migrations.identity(before, now)
    for key in binding(before | now):
        spell = exact if key in now.get(TYPE_SENSITIVE, ()) else canonical
        if spell(before.get(key)) != spell(now.get(key)):
            was, becomes = (spell(each[key]) if key in each else "unset" for each in (before, now))
            data = f"{now.get(DATA_NAME, 'the data')}'s content has changed"
            found[key] = data if key == "data" else f"{key} was {was} and is now {becomes}"
    return found
