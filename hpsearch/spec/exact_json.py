"""JSON for studies, whose mappings may have keys that are not text, as in `{0: 1, 1: 5}`."""

import json
from typing import Any

_PAIRS = "$pairs"


def dumps(value: Any) -> str:
    """Plain JSON, but for such a mapping, which becomes `{"$pairs": [[0, 1], [1, 5]]}`."""
    return json.dumps(_tagged(value))


def loads(text: str | bytes) -> Any:
    return json.loads(text, object_hook=_untagged)


def _tagged(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_tagged, value))
    if not isinstance(value, dict):
        return value
    if _PAIRS not in value and all(isinstance(key, str) for key in value):
        return {key: _tagged(each) for key, each in value.items()}
    return {_PAIRS: [[_scalar(key), _tagged(each)] for key, each in value.items()]}


def _scalar(key: Any) -> Any:
    key = key.item() if hasattr(key, "item") else key
    return key if isinstance(key, str | int | float | None) else str(key)


def _untagged(mapping: dict[str, Any]) -> dict[Any, Any]:
    try:
        return dict(mapping[_PAIRS]) if mapping.keys() == {_PAIRS} else mapping
    except (TypeError, ValueError):
        raise ValueError(f"{_PAIRS} takes a list of [key, value]") from None
