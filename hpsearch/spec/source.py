"""Reading a study file, and pointing at the line where a mistake stands."""

import datetime
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import (
    YAML,
    CollectionEndEvent,
    CollectionStartEvent,
    MappingNode,
    ScalarNode,
    SequenceNode,
)
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from hpsearch.spec.dimensions import is_number
from hpsearch.spec.from_python import FRAMES, NOTHING, FromPython
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError, did_you_mean

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 100_000
_CHARACTERS_A_VALUE = 64
_TOO_MANY = f"a study may hold {MAX_VALUES:,} values, {MAX_DEPTH} levels deep."
_ARGUMENTS = {
    ("data",): "run_study(study, data=frame)",
    ("data", "path"): "run_study(study, data=frame)",
    ("data", "test"): "run_study(study, test=frame)",
    ("function",): "run_study(study, function=train)",
}
_SETTINGS = ("model.", "space.", "search.start.")

# Text copied from a web page holds them as indentation, or after a key.
_NO_BREAK_SPACE_AS_SYNTAX = re.compile(rb"^( *-?|[^#\n]*:)\xc2\xa0", re.MULTILINE)
_EXPECTED = {
    "missing": "this key is missing. Add it.",
    "model_type": "write keys and values here, as in {key: value}.",
    "dict_type": "write keys and values here, as in {key: value}.",
    "list_type": "write a list here, as in [a, b].",
    "too_short": "the list is empty. Add a value.",
}


class StudySource:
    """A study file or mapping, with `overrides` (``key.path=value``) applied."""

    if_empty = "a study needs data. Add `data: {path: FILE, target: COLUMN}`."

    def __init__(
        self,
        study: Path | Mapping[str, Any],
        overrides: Sequence[str] = (),
        from_python: FromPython = NOTHING,
    ) -> None:
        self.from_python = from_python
        self.path = study if isinstance(study, Path) else None
        self._lines: dict[str, int] = {}
        self._overridden: list[str] = []
        self._values = 0
        written = self._read(study) if isinstance(study, Path) else study
        with self.locating_errors():
            if not isinstance(written, Mapping):
                raise InputError(self.if_empty)
            self.written = from_python.named_in(self._plain(written, ()))
            for override in overrides:
                self._override(override)

    @cached_property
    def spec(self) -> StudySpec:
        named = {"name": self.path.stem} if self.path else {}
        with self.locating_errors():
            spec = validated(StudySpec, named | self.written)
        folder = self.path.parent if self.path else Path()
        return _anchored(spec, (folder / spec.directory.expanduser()).resolve())

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Put the file, the line and the key in front of an input error's message."""
        try:
            yield
        except InputError as error:
            place = [self._place(error.key), error.key, str(error)]
            raise InputError(": ".join(filter(None, place))) from None

    def _place(self, key: str | None) -> str:
        if key and any(f"{key}.".startswith(f"{each}.") for each in self._overridden):
            return "command line"
        while key and key not in self._lines:
            key = key.rpartition(".")[0]
        if self.path is None:
            return ""
        return f"{self.path}:{self._lines[key]}" if key else str(self.path)

    def _read(self, path: Path) -> Any:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read the study file {path}: {error.strerror}.") from None
        if len(content) > MAX_BYTES:
            raise InputError(f"{path}: a study file may hold {MAX_BYTES // 1024} KB at most.")
        try:
            _check_depth(content, path)
            tree = _yaml().compose(io.BytesIO(content))
            if _expanded_size(tree, {}) > MAX_VALUES:
                raise InputError(f"{path}: {_TOO_MANY}")
            self._note_lines(tree, "", set())
            written = _yaml().load(io.BytesIO(content))
            for key, node in tree.value if isinstance(written, dict) else ():
                if key.value == "command":
                    written["command"] = _arguments_as_typed(written["command"], node)
            return written
        except MarkedYAMLError as error:
            # The parser's own message quotes the line, which may hold a password.
            line, advice = _syntax_advice(error, content)
            raise InputError(f"{path}:{line}: {advice}") from None
        except YAMLError:
            raise InputError(f"{path}: this is not text in UTF-8. Save it as UTF-8.") from None
        except InputError:
            raise
        except RecursionError:
            raise InputError(f"{path}: {_TOO_MANY}") from None
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: a value cannot be read ({error}). Quote it.") from None

    def _note_lines(self, node: Any, prefix: str, visited: set[int]) -> None:
        if id(node) in visited or not isinstance(node, MappingNode | SequenceNode):
            return
        visited.add(id(node))
        if prefix.startswith(_SETTINGS) and (advice := _split_at_a_comma(node)):
            raise InputError(f"{self.path}:{node.start_mark.line + 1}: {prefix[:-1]}: {advice}")
        if isinstance(node, MappingNode):
            children = [(key.value, key, value) for key, value in node.value]
        else:
            children = [(index, value, value) for index, value in enumerate(node.value)]
        here: dict[str, int] = {}
        for name, start, value in children:
            key, line = f"{prefix}{name}", start.start_mark.line + 1
            if key in here:
                message = f"this key is repeated (first on line {here[key]}). Keep one."
                raise InputError(f"{self.path}:{line}: {key}: {message}")
            here[key] = self._lines[key] = line
            self._note_lines(value, f"{key}.", visited)

    def _plain(self, value: Any, path: tuple[str, ...]) -> Any:
        """A copy in JSON's types. Counting here stops aliases that expand without end."""
        self._values += 1
        if self._values > MAX_VALUES or len(path) > MAX_DEPTH:
            raise InputError(_TOO_MANY)
        if isinstance(value, Mapping):
            return {
                _pairs_joined(key): self._plain(each, (*path, str(key)))
                for key, each in value.items()
            }
        if isinstance(value, list | tuple | range):
            return [self._plain(each, (*path, str(index))) for index, each in enumerate(value)]
        if hasattr(value, "tolist"):
            return self._plain(value.tolist(), path)
        if isinstance(value, Path | datetime.date):
            return str(value)
        if value is None or isinstance(value, str | int | float):
            return _pairs_joined(value)
        if path in _ARGUMENTS:
            raise InputError(f"pass this beside the study: {_ARGUMENTS[path]}.", ".".join(path))
        raise InputError("write a number, text, list or mapping here.", ".".join(path))

    def _override(self, override: str) -> None:
        key, equals, text = override.partition("=")
        if not equals or not key:
            raise InputError("--set takes key.path=value, as in --set search.sampler=grid.")
        self._overridden.append(key)
        *parents, last = key.split(".")
        section = self.written
        for name in parents:
            if not isinstance(section.get(name), dict):
                short_form = name == "pruner" and section.get(name)
                section[name] = {"name": short_form} if short_form else {}
            section = section[name]
        try:
            if _expanded_size(tree := _yaml().compose(text), {}) > MAX_VALUES:
                raise InputError(_TOO_MANY, key)
            for node in _within(tree) if f"{key}.".startswith(_SETTINGS) else ():
                if advice := _split_at_a_comma(node):
                    raise InputError(advice, key)
            value = _yaml().load(text)
            value = _arguments_as_typed(value, tree) if key == "command" else value
            section[last] = self._plain(value, (key,))
        except InputError:
            raise
        except (YAMLError, ValueError, TypeError, RecursionError):
            raise InputError("the value is not valid YAML. Put it in quotes.", key) from None


def validated(model: Any, written: Any) -> Any:
    """`written` as an instance of `model`, or an error that names the key at fault."""
    try:
        return model.model_validate(written)
    except ValidationError as failure:
        error = failure.errors()[0]
    path = [str(part) for part in error["loc"]]
    # Past the last key that the user wrote, pydantic goes on to name the arms of a union.
    path = [part for part in path if not part.startswith("<") and "[" not in part]
    path = [part for part in path if part not in ("int", "float", "str", "bool", "constrained-int")]
    context = error.get("ctx", {})
    if isinstance(cause := context.get("error"), ValueError):
        message = str(cause)
        path += filter(None, [getattr(cause, "key", None)])
    elif error["type"] == "literal_error":
        known = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        message = f"'{error['input']}' is not known. {did_you_mean(str(error['input']), known)}"
    else:
        message = _EXPECTED.get(error["type"], error["msg"].replace("Input should", "must") + ".")
    raise InputError(message, ".".join(path) or None)


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _pairs_joined(value: Any) -> Any:
    """JSON escapes an emoji as a surrogate pair, which the YAML reader leaves in two halves."""
    if not isinstance(value, str):
        return value
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _children(node: Any) -> list[Any]:
    if isinstance(node, MappingNode):
        return [each for pair in node.value for each in pair]
    return node.value if isinstance(node, SequenceNode) else []


def _within(node: Any) -> Iterator[Any]:
    yield node
    for child in _children(node):
        yield from _within(child)


def _expanded_size(node: Any, known: dict[int, int]) -> int:
    """The values under a node once aliases and merge keys are expanded, without expanding them."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value) // _CHARACTERS_A_VALUE
    if id(node) not in known:
        known[id(node)] = MAX_VALUES  # A node that holds itself has no end.
        keys = len(node.value) if isinstance(node, MappingNode) else 0
        known[id(node)] = 1 - keys + sum(_expanded_size(each, known) for each in _children(node))
    return known[id(node)]


def _split_at_a_comma(node: Any) -> str | None:
    """What to do if a comma that was meant as part of a value has ended it."""
    if not getattr(node, "flow_style", False):
        return None
    plain = [each for each in _children(node) if isinstance(each, ScalarNode) and not each.style]
    if any(re.fullmatch(r"\([^)]*", each.value) for each in plain):
        return "YAML has no tuples. Use brackets, as in [[8], [8, 4]] for [(8,), (8, 4)]."
    for left, right in pairwise(plain):
        is_joined = right.start_mark.index == left.end_mark.index + 1
        if is_joined and re.fullmatch(r"-?\d+,0\d+", text := f"{left.value},{right.value}"):
            return f"{text} would be read as two numbers. Write one without a comma: 1000, or 0.01."
    return None


def _arguments_as_typed(command: Any, node: Any) -> Any:
    """A program is to get 007 and 1.10, which YAML reads as the numbers 7 and 1.1."""
    if not isinstance(command, list):
        return command
    pairs = zip(command, node.value, strict=True)
    return [typed.value if is_number(read) else read for read, typed in pairs]


def _check_depth(content: bytes, path: Path) -> None:
    depth = 0
    for event in _yaml().parse(io.BytesIO(content)):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1
            raise InputError(f"{path}:{line}: a study may be nested {MAX_DEPTH} levels deep.")


def _syntax_advice(error: MarkedYAMLError, content: bytes) -> tuple[int, str]:
    """The line at fault, and what to do about it."""
    if pasted := _NO_BREAK_SPACE_AS_SYNTAX.search(content):
        line = content.count(b"\n", 0, pasted.end()) + 1
        return line, "this line has a no-break space. Type a plain space in its place."
    line = (error.context_mark or error.problem_mark).line + 1
    if "'`'" in str(error.problem):
        return line, "YAML does not allow ` here. Remove any ``` lines, or put the text in quotes."
    if "'\\t'" in str(error.problem):
        return line, "YAML does not allow tabs here. Indent with spaces."
    where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
    return line, (
        f"this is not valid YAML ({error.problem}{where}). "
        "Check the indentation, brackets and quotes."
    )


def _anchored(spec: StudySpec, directory: Path) -> StudySpec:
    """The same study with absolute paths, so that it means the same from anywhere."""
    update: dict[str, Any] = {"directory": directory}
    if spec.data is not None:
        paths = {key: each for key, each in spec.data if isinstance(each, Path)}
        files = {key: each for key, each in paths.items() if each not in FRAMES.values()}
        absolute = {key: directory / each.expanduser() for key, each in files.items()}
        update["data"] = spec.data.model_copy(update=absolute)
    return spec.model_copy(update=update)
