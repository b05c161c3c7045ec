"""The files of code that command lines name, whether in a study, a script or a Makefile."""

# ruff: noqa: PTH110, PTH113  (Path's own checks raise at a word that is too long for a name.)

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from hpsearch.utils.run_files import SUMMARY

Line = Sequence[str]
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_SCRIPT = re.compile(r".*\.(py|sh|bash|zsh|r|jl|[mc]?js|ts|pl|rb|lua|m|php|awk|go|java|jar)", re.I)
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|(ba|da|z|k)?sh|Rscript|julia|node|perl|ruby|lua)")
_BEFORE_OUTPUT = re.compile(r"\d?>+|-o|--?([\w-]*[_-])?(out|log|save|export|write|dest)[\w-]*")
_BEFORE_FOLDER = re.compile(r"cd|pushd|-C|--chdir|--directory|cwd|PYTHONPATH")
_IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?\bimport +([\w., ]+)")
_RULE = re.compile(r"(?m)^([^\s#:=][^\n:=]*)::?(?![:=])(.*(?:\n\t.*)*)")


def script_lines(text: str) -> list[Line]:
    """A script's lines as words, less comments and the variables that paths start with."""
    text = re.sub(r"(?m)^\s*#.*|\$\(dirname [^)]*\)\S*?/|\$[{(]?\w+[})]?\"?/", "", text)
    return [re.sub(r"[(),]", " ", line).split() for line in text.splitlines()]


def folders(lines: Iterable[Line], places: set[Path]) -> set[Path]:
    """The places, and those that the lines move to or import from."""
    for before, word in (pair for line in lines for pair in pairwise(_words(line))):
        if _BEFORE_FOLDER.fullmatch(before):
            named = {at / each for at in places for each in word.split(":")}
            places = places | set(filter(os.path.isdir, named))
    return places


def named_code(lines: Sequence[Line], places: set[Path], directory: Path) -> set[Path]:
    """The files that the lines run, from any of the places.

    No reading of a shell's lines is complete, so a script that is in none of the places is looked
    for by its name under the study's `directory`.
    """
    lines = [*lines, *(each for line in lines for at in places for each in _recipes(line, at))]
    places = folders(lines, places)
    names = {name for line in lines if line for name in _scripts(line)}
    names -= {Path(name) for line in lines for name in _outputs(line)}
    modules = {module for line in lines for module in _modules(line)}
    found = {file for module in modules for at in places for file in module_files(module, at)}
    for name in names:
        here = {at / name for at in places if os.path.isfile(at / name)}
        found |= here or _below(directory, name)
    return found


def _scripts(line: Line) -> Iterator[Path]:
    """What a line runs. Any other file that it names may be one that it writes."""
    words = _words(line)
    if "/" in line[0]:
        yield Path(line[0])
    if "make" in words:
        yield from map(Path, MAKEFILES)
    for before, word in [*pairwise(line), *pairwise(["", *words])]:
        if _INTERPRETER.fullmatch(before) or (
            _SCRIPT.fullmatch(word) and not _BEFORE_OUTPUT.fullmatch(before)
        ):
            yield Path(word)


def _modules(line: Line) -> Iterator[str]:
    """The Python modules that a line runs with -m, or imports in code of its own."""
    yield from (f"{word}.__main__" for before, word in pairwise(_words(line)) if before == "-m")
    for package, names in _IMPORT.findall(" ".join(line)):
        yield from (f"{package}.{name}" for name in re.findall(r"[\w.]+", names))


def _below(directory: Path, name: Path) -> set[Path]:
    """The nearest scripts of this name. Deeper folders are spared, as they may hold much data."""
    if name.is_absolute() or not _SCRIPT.fullmatch(name.name):
        return set()
    for pattern in ("[!.]*/", "[!.]*/[!.]*/"):
        inner = (at for at in directory.glob(pattern) if not os.path.exists(at / SUMMARY))
        if found := {at / name for at in inner if os.path.isfile(at / name)}:
            return found
    return set()


def _recipes(line: Line, place: Path) -> list[Line]:
    """The lines of a Makefile that a call of `make` reaches. Other targets' scripts are no code."""
    if "make" not in (words := _words(line)):
        return []
    file = next(filter(os.path.isfile, (place / name for name in MAKEFILES)), None)
    text = file.read_text(errors="replace").replace("\\\n", " ") if file else ""
    rules = [(set(r[1].split()), r[2]) for r in _RULE.finditer(text) if r[1].strip() != ".PHONY"]
    if rules and not any(targets.intersection(words) for targets, _ in rules):
        words += rules[0][0]
    reached = _RULE.sub("", text)  # Its variables.
    while due := [rule for rule in rules if any(t in words or {*t} & {*"%$"} for t in rule[0])]:
        rules = [rule for rule in rules if rule not in due]
        words += _words([body for _, body in due])
        reached += "".join(f"\n{body}" for _, body in due)
    return script_lines(re.sub(r"\t[-@+]+", " ", reached))


def _words(arguments: Sequence[str]) -> list[str]:
    """The words of arguments, which may be options with their values, or lines of shell."""
    return [word for each in arguments for word in re.findall(r">+|[^\s=;&|>'\"]+", each)]


def _outputs(line: Sequence[str]) -> list[str]:
    """The files that a line writes. A script that each trial writes and runs is no source."""
    words = _words(line)
    copied = words[-1:] if {"cp", "mv", "tee"}.intersection(words) else []
    return copied + [word for before, word in pairwise(words) if before in (">", ">>")]


def module_files(name: str, root: Path) -> Iterator[Path]:
    """The files that a module, and each package above it, would have under `root`."""
    for part in filter(str.isidentifier, name.split(".")):
        yield root / f"{part}.py"
        root /= part
        yield root / "__init__.py"


def is_near(file: Path, places: set[Path]) -> bool:
    """Whether it is the user's code, which an interpreter named by its whole path is not."""
    is_inside = any(map(file.is_relative_to, places)) and not _INTERPRETER.fullmatch(file.name)
    return is_inside or bool(_SCRIPT.fullmatch(file.name))
