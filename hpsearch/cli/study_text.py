"""A study file as text, for the commands that import one."""

import textwrap
from typing import Any

from hpsearch.spec.writing import flow


def study_lines(study: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in study.items():
        if isinstance(value, list):
            lines += [f"{key}:", *(f"  - {flow(each)}" for each in value)]
        elif isinstance(value, dict) and value:
            lines += [f"{key}:", *(f"  {flow(name)}: {flow(value[name])}" for name in value)]
        else:
            lines.append(f"{key}: {flow(value)}")
    return lines


def comment(text: str) -> list[str]:
    """The user's text must not break out of it."""
    plain = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(plain, 100, initial_indent="# ", subsequent_indent="#   ")
