"""The table of a study's trials: its columns, and which rows a reader has asked for."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import numpy as np
from pydantic import BaseModel, Field

from hpsearch.report.text import first_few
from hpsearch.service.trial_index import (
    MISSING,
    Column,
    TrialIndex,
    latest_values,
    standing,
    why_failed,
)
from hpsearch.spec.dimensions import digits_for, show, show_setting
from hpsearch.spec.objectives import SECONDS
from hpsearch.spec.trial import Trial
from hpsearch.utils.errors import InputError

ROWS_A_PAGE = 25
_MOST_RECORDED, _MOST_SETTINGS, _MOST_TERMS = 8, 60, 20
_TERM = re.compile(r"(.+?)(<=|>=|!=|==|<|>|=)(.+)")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
Read = Callable[[Trial], Any]


class TableQuery(BaseModel):
    """The part of a page's address that chooses the rows."""

    state: str = ""
    where: str = Field("", max_length=1000)
    sort: str = ""
    """A column, or nothing for the ranking."""
    down: bool = False
    page: int = Field(1, ge=1)

    def link(self, **changes: Any) -> str:
        changed = self.model_copy(update={"page": 1} | changes)
        return f"?{urlencode(changed.model_dump(exclude_defaults=True))}"


@dataclass(frozen=True)
class Row:
    trial: Trial
    state: str
    cells: list[str]
    """One for each of the table's `headings`."""
    error: str


class TrialTable:
    def __init__(self, index: TrialIndex, ranked: np.ndarray, query: TableQuery) -> None:
        self._index, self._ranked, self.query, self.mistake = index, ranked, query, ""
        objectives = index.objectives
        self._reads: dict[str, Read] = {
            "trial": lambda trial: trial.number,
            "state": lambda trial: standing(trial, objectives),
            "error": lambda trial: why_failed(trial) or MISSING,
        }
        self._scores = [self._add_value(name) for name in objectives.names]
        self.settings = {name: self._add_setting(name) for name in index.settings}
        """Each parameter's heading."""
        others = [each for each in index.recorded if each not in (*objectives.names, SECONDS)]
        self.headings = [*self._scores, *list(self.settings.values())[:_MOST_SETTINGS]]
        self.headings += [self._add_value(name) for name in others][:_MOST_RECORDED]
        self.headings.append(self._add("steps", "trial", lambda trial: trial.last_step or MISSING))
        if SECONDS not in objectives.names:
            self.headings.append(self._add(SECONDS, "trial", _seconds))
        self.matches = np.ones(len(index.trials), bool)
        try:
            self.matches = self._matching()
        except InputError as error:
            self.mistake = str(error)
        self.count = int(self.matches.sum())
        self.pages = max(-(-self.count // ROWS_A_PAGE), 1)
        self.page = min(query.page, self.pages)
        self.first = (self.page - 1) * ROWS_A_PAGE

    @property
    def score(self) -> str:
        return self._scores[0]

    @cached_property
    def rows(self) -> list[Row]:
        numbers = self._order(self.first + ROWS_A_PAGE)[self.first :]
        trials, columns = [self._index.trials[each] for each in numbers], []
        for heading in self.headings:
            values = list(map(self._reads[heading], trials))
            digits = digits_for(values) if heading in self._scores else 0
            columns.append([_cell(each, digits, heading in self.settings) for each in values])
        return [
            Row(trial, self._reads["state"](trial), cells, why_failed(trial))
            for trial, *cells in zip(trials, *columns, strict=True)
        ]

    def _add(self, name: str, prefix: str, read: Read) -> str:
        """The column's heading, which has a prefix if its name is taken, as in trials.csv."""
        while name in self._reads:
            name = f"{prefix}_{name}"
        self._reads[name] = read
        return name

    def _add_value(self, name: str) -> str:
        aims = self._index.objectives
        return self._add(name, "values", lambda t: latest_values(t, aims).get(name, MISSING))

    def _add_setting(self, name: str) -> str:
        return self._add(name, "params", lambda trial: trial.params.get(name, MISSING))

    def _column(self, heading: str) -> Column:
        if heading not in self._reads:
            known = first_few([*self.headings, "trial"], ", ")
            raise InputError(f"There is no column called {heading!r}. There are {known}.")
        return self._index.column(heading, self._reads[heading])

    def _matching(self) -> np.ndarray:
        found, terms = self.matches.copy(), self.query.where.split(" and ")
        if self.query.state:
            found &= self._column("state").has_text(self.query.state.__eq__)
        if len(terms) > _MOST_TERMS:
            raise InputError(f"A filter may have {_MOST_TERMS} conditions.")
        for term in filter(None, map(str.strip, terms)):
            found &= self._meeting(term)
        return found

    def _meeting(self, term: str) -> np.ndarray:
        """The trials that meet a condition. Plain words are looked for in the errors."""
        if not (parts := _TERM.fullmatch(term)):
            return self._column("error").has_text(lambda text: term.casefold() in text.casefold())
        name, sign, given = map(str.strip, parts.groups())
        column, number = self._column(name), np.nan
        with suppress(ValueError):
            number = float(given.replace(",", ""))
        if sign in _ORDERINGS:
            if np.isnan(number):
                raise InputError(f"{name} {sign} needs a number, not {given!r}.")
            return _ORDERINGS[sign](column.numbers, number)
        wanted = given.strip("'\"").replace(" ", "").casefold()
        is_equal = column.has_text(lambda text: text.replace(" ", "").casefold() == wanted)
        return (is_equal | (column.numbers == number)) != (sign == "!=")

    def _order(self, count: int) -> np.ndarray:
        """The numbers of the first rows. Those with nothing to go by are last, the newest first."""
        if self.query.sort in self._reads:
            keys = self._column(self.query.sort).sort_keys() * (-1 if self.query.down else 1)
            known = np.flatnonzero(self.matches & ~np.isnan(keys))
            if count < len(known):  # Only the rows up to this page need sorting.
                known = known[keys[known] <= np.partition(keys[known], count)[count]]
            ahead = known[np.argsort(keys[known], kind="stable")]
        else:
            ahead = self._ranked[self.matches[self._ranked]]
        if len(ahead) >= count:
            return ahead[:count]
        rest = self.matches.copy()
        rest[ahead] = False
        return np.r_[ahead, np.flatnonzero(rest)[::-1]][:count]


def _seconds(trial: Trial) -> Any:
    return round(trial.seconds, 2) if trial.seconds else MISSING


def _cell(value: Any, digits: int, is_setting: bool) -> str:
    if value is MISSING:
        return ""
    return show_setting(value) if is_setting else show(value, digits) if digits else show(value)
