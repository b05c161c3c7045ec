"""The user's own code behind a study's scores, so that an edit can be noticed."""

import ast
import hashlib
import importlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from hpsearch.objectives import scripts
from hpsearch.objectives.scripts import Line, module_files, named_code
from hpsearch.search.storage.identity import Sources, edited
from hpsearch.utils.errors import SearchError

_RUNNER = re.compile(r"run|(check_)?(call|output)|[Pp]open|system|run_path|spec_from_file_location")
_LONGEST_SCRIPT = 1 << 20
"""A larger file that is not Python is a program, and is not searched for the scripts it calls."""
_OURS = Path(__file__).resolve().parents[1]
_imported: dict[Path, str] = {}
"""The digest that each file had when this process last imported a study's code from it."""


def command_sources(lines: Sequence[Line], directory: Path, trials_folder: Path) -> Sources:
    """The digests of the code that the lines run, less what the trials write."""
    places = scripts.folders(lines, {directory})
    files = named_code(lines, places, directory)
    return digests((f for f in files if not f.is_relative_to(trials_folder)), directory, places)


def digests(files: Iterable[Path], directory: Path, places: Iterable[Path] = ()) -> Sources:
    """The digests of the files, and the local ones that they import or run, by relative path.

    `places` are further folders that they may run in, or import from.
    """
    found: Sources = {}
    paths = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    further = (directory / each for each in [*paths, *places])
    usual = {directory, *(each for each in further if not _is_library(each))}
    waiting = [(file, usual | {file.parent}) for file in files]
    while waiting:
        file, roots = waiting.pop()
        with suppress(OSError, ValueError, SyntaxError):  # Running it will say what is wrong.
            name = os.path.relpath(file, directory)
            if name in found or not file.is_file() or file.resolve().is_relative_to(_OURS):
                continue
            with file.open("rb") as content:
                found[name] = [hashlib.file_digest(content, "sha256").hexdigest()]
                content.seek(0)
                is_python = file.suffix == ".py" or re.match(b"#!.*python", content.readline(200))
            if is_python:
                tree = ast.parse(file.read_bytes())
                found[name].append(hashlib.sha256(ast.unparse(tree).encode()).hexdigest())
                roots = roots | set(_added_roots(tree, {*file.parents[:2], directory}))
                waiting += [(each, roots) for each in _imports(tree, file, roots)]
                lines: Sequence[Line] = [_texts(call) for call in _calls(tree, _RUNNER)]
            elif file.stat().st_size < _LONGEST_SCRIPT and file.name not in scripts.MAKEFILES:
                lines = scripts.script_lines(file.read_text())
            else:
                continue
            near = {
                at for at in scripts.folders(lines, roots) if at in roots or not _is_library(at)
            }
            called = named_code(lines, near, directory)
            waiting += [(f, near | {f.parent}) for f in called if scripts.is_near(f, near)]
    return found


def local_sources(modules: Iterable[str], directory: Path | None = None) -> Sources:
    """The digests of the modules that are the user's own: in `directory`, or on the module path."""
    names = list(modules)
    found: Sources = {}
    roots = [root for root in map(Path, reversed(sys.path)) if not _is_library(root)]
    for root in [*roots, *filter(None, [directory])]:
        found |= digests((file for name in names for file in module_files(name, root)), root)
    return found


class EditWatch:
    """A watch on a running study's files, so that no ranking holds the scores of two versions."""

    def __init__(self, sources: Sources, directory: Path) -> None:
        roots = [directory, *(root for root in map(Path, sys.path) if not _is_library(root))]
        self._sources, self._stamps = sources, dict[str, object]()
        self._roots = {name: [r for r in roots if (r / name).is_file()] for name in sources}

    def edited(self) -> Iterator[str]:
        """The files whose meaning has changed. One untouched since the last call costs a `stat`."""
        for name, roots in self._roots.items():
            with suppress(OSError):  # An editor may be putting it in place.
                stats = [(root / name).stat() for root in roots]
                stamp = [(each.st_ctime_ns, each.st_size) for each in stats]
                is_new, self._stamps[name] = stamp != self._stamps.get(name), stamp
                if is_new and roots and all(self._differs(name, root) for root in roots):
                    yield name

    def check(self) -> None:
        for name in self.edited():
            raise SearchError(
                f"{name} changed while the search ran, so it has stopped, and no score since is "
                "kept. Run again to search with the new code. If the edit changes no score, add "
                "--same-code (in Python, same_code=True)."
            )

    def _differs(self, name: str, root: Path) -> bool:
        known = self._sources[name]
        with (root / name).open("rb") as content:
            if hashlib.file_digest(content, "sha256").hexdigest() == known[0]:
                return False
        return name in edited({name: known}, digests([root / name], root))


def forget_if_edited(module: str, directory: Path) -> None:
    """Make the next import read a module again, if it or a helper was edited since the last study.

    Otherwise a notebook would run the old code, and store its scores as those of the new.
    """
    sources = digests(module_files(module, directory), directory)
    now = {(directory / name).resolve(): each[0] for name, each in sources.items()}
    if any(_imported.get(file, digest) != digest for file, digest in now.items()):
        for name, each in list(sys.modules.items()):
            if name != "__main__" and (file := _file_of(each)) and file.resolve() in now:
                del sys.modules[name]
                with suppress(OSError):  # It passes for fresh after an edit within one second.
                    Path(cache_from_source(str(file))).unlink()
        importlib.invalidate_caches()
    _imported.update(now)


def is_installed(module: ModuleType) -> bool:
    """Whether it is part of Python, of an installed package or of hpsearch."""
    file = _file_of(module)
    return _is_library(file) if file else module.__name__ in sys.builtin_module_names


def _file_of(module: ModuleType) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) else None


def _is_library(path: Path) -> bool:
    path = path.resolve()
    is_package = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_package or any(map(path.is_relative_to, _libraries()))


@cache
def _libraries() -> list[Path]:
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), str(_OURS)]
    return [Path(each).resolve() for each in places]


def _imports(tree: ast.AST, file: Path, roots: set[Path]) -> Iterator[Path]:
    for call in _calls(tree, re.compile("import_module|__import__")):
        yield from (f for name in _texts(call) for root in roots for f in module_files(name, root))
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for root in file.parents[level - 1 : level] if level else roots:
            for alias in node.names:
                yield from module_files(f"{package}.{alias.name}", root)


def _added_roots(tree: ast.AST, places: set[Path]) -> Iterator[Path]:
    """The folders that a script may mean where it extends `sys.path`."""
    for call in _calls(tree, re.compile("insert|append")):
        if ast.unparse(call.func).startswith("sys.path."):
            yield from (place.joinpath(*_texts(call)) for place in places)


def _calls(tree: ast.AST, names: re.Pattern[str]) -> Iterator[ast.Call]:
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if names.fullmatch(getattr(call.func, "attr", getattr(call.func, "id", ""))):
            yield call


def _texts(node: ast.AST) -> list[str]:
    """The strings in an expression, from left to right."""
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) else []
    return [text for each in ast.iter_child_nodes(node) for text in _texts(each)]
