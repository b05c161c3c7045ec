"""The user's own code behind a study's scores, so that an edit can be noticed."""

import ast
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

_SCRIPT = re.compile(r".*\.(py|sh|bash|zsh|r|jl|[mc]?js|ts|pl|rb|lua|m|php|awk|go|java|jar)", re.I)
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|(ba|da|z|k)?sh|Rscript|julia|node|perl|ruby|lua)")
_BEFORE_OUTPUT = re.compile(r"\d?>+|-o|--?([\w-]*[_-])?(out|log|save|export|write|dest)[\w-]*")


def scripts(arguments: Sequence[str], directory: Path) -> Iterator[Path]:
    """The files that a command runs. Any other that it names may be one that it writes."""
    if "/" in arguments[0]:
        yield directory / arguments[0]
    # An argument may be a file's name with spaces, an option with its value, or a line of shell.
    words = [word for each in arguments for word in re.findall(r">+|[^\s=;&|>'\"]+", each)]
    for before, word in [*pairwise(arguments), *pairwise(["", *words])]:
        if before == "-m":
            yield from module_files(word, directory)
            yield from module_files(f"{word}.__main__", directory)
        elif _INTERPRETER.fullmatch(before) or (
            _SCRIPT.fullmatch(word) and not _BEFORE_OUTPUT.fullmatch(before)
        ):
            yield directory / word


def module_files(name: str, root: Path) -> Iterator[Path]:
    """Where a module, and each package above it, would be under `root`."""
    for part in filter(str.isidentifier, name.split(".")):
        yield root / f"{part}.py"
        root /= part
        yield root / "__init__.py"


def digests(files: Iterable[Path], directory: Path) -> dict[str, str]:
    """Of those files that exist and the local modules that they import, by relative path."""
    found: dict[str, str] = {}
    waiting = [(file, file.parent) for file in files]
    while waiting:
        file, home = waiting.pop()
        with suppress(OSError, ValueError, SyntaxError):  # Running it will say what is wrong.
            name = os.path.relpath(file, directory)
            if name not in found and file.is_file():
                with file.open("rb") as content:
                    found[name] = hashlib.file_digest(content, "sha256").hexdigest()
                if file.suffix == ".py":
                    waiting += [(each, home) for each in _imports(file, {home, directory})]
    return found


def _imports(file: Path, roots: set[Path]) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for root in file.parents[level - 1 : level] if level else roots:
            for alias in node.names:
                yield from module_files(f"{package}.{alias.name}", root)
