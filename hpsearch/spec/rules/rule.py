"""One rule. Python parses its text, and only the forms that are listed here are given a meaning."""

import ast
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from hpsearch.spec.rules import operations as do
from hpsearch.spec.rules.operations import ERRORS, FUNCTIONS, OF_MANY, Operation, Unknown
from hpsearch.utils.errors import InputError, did_you_mean

MAX_LENGTH, MAX_DEPTH = 1000, 100
_Term = Callable[[Mapping[str, Any]], Any]

_OPERATORS: dict[type, Operation] = {
    ast.Add: do.add,
    ast.Sub: do.subtract,
    ast.Mult: do.multiply,
    ast.Div: do.divide,
    ast.FloorDiv: do.floor_divide,
    ast.Mod: do.remainder,
    ast.Pow: do.power,
    ast.USub: do.minus,
    ast.UAdd: do.plus,
    ast.Not: do.negation,
    ast.Lt: do.less,
    ast.LtE: do.at_most,
    ast.Gt: do.more,
    ast.GtE: do.at_least,
    ast.In: do.among,
    ast.NotIn: lambda a, b: do.negation(do.among(a, b)),
    **dict.fromkeys([ast.Eq, ast.Is], do.equal),
    **dict.fromkeys([ast.NotEq, ast.IsNot], lambda a, b: do.negation(do.equal(a, b))),
}
_KEYWORDS = ("and", "or", "not", "in", "is", "if", "else")
_CONSTANTS = {"true": "True", "false": "False", "null": "None", "none": "None"}
_SIGNS = {"≤": "<=", "≥": ">=", "≠": "!=", "×": "*", "\N{MINUS SIGN}": "-"}
_SLIPS = {
    r"(?<![<>=!])=(?![<>=])": "Write == for equality.",
    r"=<|=>": "Write <= or >=.",
    r"\^": "Write ** for a power.",
    r"&|\||!(?!=)": "Write `and`, `or` and `not`.",
}
_FORMS = "A rule compares parameters, as in `width % heads == 0` or `temp * hours <= 900`."


@dataclass(frozen=True, eq=False)
class Clause:
    """A part of a rule that must hold by itself. A name that the settings lack is inactive."""

    value: _Term
    """From the settings to its value. It may raise any of `ERRORS`."""
    names: frozenset[str]
    terms: int

    def verdict(self, settings: Mapping[str, Any]) -> bool | Unknown:
        """Whether it is met. Settings for which it cannot be worked out break it."""
        try:
            return do.truth(self.value(settings))
        except ERRORS:
            return False


class Rule:
    """`known` names the parameters and the fixed settings."""

    def __init__(self, text: str, known: Collection[str]) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"a rule may have {MAX_LENGTH:,} characters at most.")
        self.text, self._known = " ".join(text.split("\n")).strip(), known
        self.names: list[str] = []
        """Each mention of a parameter or a fixed setting."""
        self._tree = self._parsed()
        self.clauses = list(map(self._clause, _conjuncts(self._tree)))

    def __str__(self) -> str:
        return f"`{self.text}`"

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each name that is compared with a literal text, and that text."""
        for node in ast.walk(self._tree):
            match node:
                case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq()], [ast.Constant(str(it))]):
                    yield self._name(name), it
                case ast.Compare(ast.Name(name), _, [ast.List(options) | ast.Tuple(options)]):
                    values = (each.value for each in options if isinstance(each, ast.Constant))
                    yield from ((self._name(name), it) for it in values if isinstance(it, str))

    def _parsed(self) -> ast.expr:
        """Names are replaced first, since Python takes neither `lambda` nor `batch-size` as one."""
        names = [each for each in self._known if each in self.text and re.search(r"[^\W\d]", each)]
        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        token = (
            rf"""'[^']*'|"[^"]*"|(?P<sign>[{"".join(_SIGNS)}])"""
            rf"|(?<![\w.])(?P<word>(?:{longest_first})(?!\w)|[^\W\d][\w.]*)(?P<call>(?=\s*\())?"
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(re.sub(token, self._replaced, self.text), mode="eval").body
        except InputError:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refusal() from None

    def _replaced(self, token: re.Match[str]) -> str:
        word, is_called = token["word"], token["call"] is not None
        if word is None or word in _KEYWORDS or (is_called and word in FUNCTIONS):
            return _SIGNS.get(token["sign"], token[0])
        if is_called:
            raise InputError(f"there is no function '{word}'. {did_you_mean(word, FUNCTIONS)}")
        if word in self._known:
            self.names.append(word)
            return f"_{len(self.names) - 1}"
        if word.lower() in _CONSTANTS:
            return _CONSTANTS[word.lower()]
        hint = did_you_mean(word, self._known)
        raise InputError(f"there is no parameter '{word}'. {hint} If it is text, put it in quotes.")

    def _name(self, placeholder: str) -> str:
        if not re.fullmatch(r"_\d+", placeholder) or int(placeholder[1:]) >= len(self.names):
            raise self._refusal()
        return self.names[int(placeholder[1:])]

    def _clause(self, tree: ast.expr) -> Clause:
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
        words = [node.id for node in nodes if isinstance(node, ast.Name)]
        names = frozenset(self._name(word) for word in words if word not in FUNCTIONS)
        return Clause(self._compiled(tree, 0), names, len(nodes))

    def _compiled(self, node: ast.expr, depth: int) -> _Term:
        if depth > MAX_DEPTH:
            raise InputError(f"a rule may be nested {MAX_DEPTH} levels deep.")

        def terms(*nodes: ast.expr) -> list[_Term]:
            return [self._compiled(each, depth + 1) for each in nodes]

        match node:
            case ast.Constant(int() | float() | str() | None as value):
                return lambda settings: value
            case ast.Name(placeholder):
                name = self._name(placeholder)
                return lambda settings: settings.get(name, do.INACTIVE)
            case ast.Compare(left, signs, others):
                return _chained([_OPERATORS[type(each)] for each in signs], terms(left, *others))
            case ast.BoolOp(sign, operands):
                is_or, parts = isinstance(sign, ast.Or), terms(*operands)
                return lambda settings: do.first_that_is(is_or, (each(settings) for each in parts))
            case ast.IfExp(test, then, otherwise):
                return _either(*terms(test, then, otherwise))
        operation, operands = self._operation(node)
        return _applied(operation, terms(*operands))

    def _operation(self, node: ast.expr) -> tuple[Operation, list[ast.expr]]:
        match node:
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return lambda *values: list(values), items
            case ast.Subscript(container, key):
                return do.item, [container, key]
            case ast.Attribute(container, word):  # A mapping's key, and never Python's attribute.
                return do.item, [container, ast.Constant(word)]
            case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
                return _OPERATORS[type(unary)], [operand]
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)], [left, right]
            case ast.Call(ast.Name(name), [_, *more] as arguments, []) if name in FUNCTIONS:
                if more and name not in OF_MANY:
                    raise InputError(f"{name} takes one value.")
                return FUNCTIONS[name], arguments
        raise self._refusal()

    def _refusal(self) -> InputError:
        hint = next((each for slip, each in _SLIPS.items() if re.search(slip, self.text)), _FORMS)
        return InputError(f"{self} cannot be read as a rule. {hint}")


def _conjuncts(tree: ast.expr) -> Iterator[ast.expr]:
    match tree:
        case ast.BoolOp(ast.And(), operands):
            for operand in operands:
                yield from _conjuncts(operand)
        case ast.Compare(left, signs, others):
            for sign, (a, b) in zip(signs, pairwise([left, *others]), strict=True):
                yield ast.Compare(a, [sign], [b])
        case _:
            yield tree


def _applied(operation: Operation, terms: list[_Term]) -> _Term:
    return lambda settings: operation(*[each(settings) for each in terms])


def _chained(tests: list[Operation], terms: list[_Term]) -> _Term:
    """A comparison, or several as in 1 < a <= 5. Each term is worked out once."""
    if len(tests) == 1:
        return _applied(tests[0], terms)

    def chain(settings: Mapping[str, Any]) -> bool | Unknown:
        pairs = zip(tests, pairwise(each(settings) for each in terms), strict=True)
        return do.first_that_is(False, (test(*pair) for test, pair in pairs))

    return chain


def _either(test: _Term, then: _Term, otherwise: _Term) -> _Term:
    def choice(settings: Mapping[str, Any]) -> Any:
        if isinstance(is_so := do.truth(test(settings)), Unknown):
            return is_so
        return (then if is_so else otherwise)(settings)

    return choice
