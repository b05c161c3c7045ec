"""Comparing a study's identity with the one that its stored scores were made under."""

from typing import Any

from hpsearch.spec.dimensions import canonical, exact

SOURCES = "(sources)"
"""The entry for a digest of each source file. An edit is told, and not refused."""
TYPE_SENSITIVE = "(type-sensitive)"
"""The entry that lists the keys for which 1 and 1.0 differ."""

Identity = dict[str, Any]


def binding(identity: Identity) -> Identity:
    """The entries that must not change."""
    return {key: each for key, each in identity.items() if key not in (SOURCES, TYPE_SENSITIVE)}


def changes(before: Identity, now: Identity) -> dict[str, str]:
    """What has changed, in words, by study file key."""
    found = {}
    for key in binding(before | now):
        spell = exact if key in now.get(TYPE_SENSITIVE, ()) else canonical
        if spell(before.get(key)) != spell(now.get(key)):
            was, becomes = (spell(each[key]) if key in each else "unset" for each in (before, now))
            said = f"{key} was {was} and is now {becomes}"
            found[key] = "the data's content has changed" if key == "data" else said
    return found
