"""A submitted study's `history` and `warm_start`: uploaded files, and studies by their names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpsearch.spec.search import SearchSpec, SourceSpec
from hpsearch.spec.source import validated

_KEYS = ("history", "warm_start")


def sources_of(study: dict[str, Any]) -> dict[str, SourceSpec]:
    """The sources of a valid study, by dotted key."""
    given = {key: (study.get("search") or {}).get(key) for key in _KEYS}
    if not any(given.values()):
        return {}
    search = validated(SearchSpec, given)
    return {
        f"search.{key}.{place}": source
        for key in _KEYS
        for place, source in enumerate(getattr(search, key) or ())
    }


def with_sources(
    study: dict[str, Any], path_for: Callable[[Path, str], str | dict[str, str]]
) -> dict[str, Any]:
    """The study with each source's path replaced. `path_for` gets that path and its key."""
    lists: dict[str, list[Any]] = {}
    for key, source in sources_of(study).items():
        new = path_for(source.path, key)
        if source.study:
            new = (new if isinstance(new, dict) else {"path": new}) | {"study": source.study}
        lists.setdefault(key.split(".")[1], []).append(new)
    return study | {"search": study["search"] | lists} if lists else study
