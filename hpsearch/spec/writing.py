"""Writing a study, or a part of one, as YAML."""

import io
import json
import math
import re
from typing import Any

from ruamel.yaml import YAML

_BARE = re.compile(r"[A-Za-z/][\w./-]*", re.ASCII)
_KEYWORDS = ("true", "false", "null", "yes", "no", "on", "off", "y", "n")


def yaml_text(mapping: dict[str, Any], version: tuple[int, int] | None = None) -> str:
    writer = YAML(typ="safe", pure=True)
    writer.version = version
    writer.default_flow_style = None
    writer.width = 100
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(mapping, text := io.StringIO())
    return text.getvalue()


def flow(value: Any) -> str:
    """YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(k)}: {flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, str) and _BARE.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
