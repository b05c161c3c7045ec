"""What learning a portfolio needs to know of each model family."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.suite import candidates
from benchmarks.suite.catalogue import HALVES
from hpsearch.objectives import supervised
from hpsearch.objectives.supervised.boosting.defaults import SPACES, untuned
from hpsearch.objectives.supervised.boosting.family import boosting_defaults
from hpsearch.search.job import Fidelity
from hpsearch.spec.dimensions import Choices

NAMES = ["network", *SPACES]
_HOME, _FEW_ROWS = Path(supervised.__file__).parent, 2500
_FEWEST_ROWS, _MOST_ROWS, _RATES = 1000, 5000, (0.05, 0.15)
_CHANGES = 3
_QUICK_TABLES = "Sacramento airports Computers CPS1988 diamonds attrition credit_data mlc_churn"


class Network:
    name, size, warmup, steps = "network", 20, 8, 400
    tables = HALVES["development"]
    file, plain = _HOME / "network/portfolio.json", candidates.PLAIN
    drawn, bred = staticmethod(candidates.drawn), staticmethod(candidates.bred)
    holds = staticmethod(candidates.is_in_the_space)

    def fidelity(self, folds, rows):
        return Fidelity(folds=min(len(folds), 5 if rows < _FEW_ROWS else 2))

    def settings(self, trainer, entry, fidelity):
        return trainer.defaults.absolute(entry)


@dataclass(frozen=True)
class Booster:
    name: str
    warmup, steps = 256, 2000

    @property
    def size(self):
        return 14 if self.name == "lightgbm" else 6

    @property
    def tables(self):
        return HALVES["development"] if self.name == "lightgbm" else _QUICK_TABLES.split()

    @property
    def file(self):
        return _HOME / f"boosting/portfolios/{self.name}.json"

    @property
    def plain(self):
        return untuned(self.name) | {"learning_rate": 0.1}

    def drawn(self, rng):
        return {name: self._at(name, rng.random()) for name in SPACES[self.name]}

    def bred(self, parents, rng):
        entry, other = dict(rng.choice(parents)), self.drawn(rng)
        return entry | {name: other[name] for name in rng.sample(sorted(entry), _CHANGES)}

    def holds(self, entry):
        space = SPACES[self.name]
        return entry.keys() == space.keys() and all(space[n].holds(entry[n]) for n in entry)

    def fidelity(self, folds, rows):
        trees = len(folds.labels) if len(folds.labels) > 2 else 1
        share = min(_MOST_ROWS / trees / len(folds[-1].y), 1)
        return Fidelity(min(len(folds), 2 if rows < _FEWEST_ROWS else 1), share)

    def settings(self, trainer, entry, fidelity):
        rules = boosting_defaults(trainer)
        return replace(rules, rows=round(rules.rows * fidelity.rows)).absolute(entry)

    def _at(self, name, place):
        """The value at a place from 0 to 1 along a dimension. Low rates are left to the search."""
        each = SPACES[self.name][name]
        if isinstance(each, Choices):
            return each.values[int(place * len(each.values))]
        low, high = _RATES if name == "learning_rate" else (each.low, each.high)
        value = (
            low * math.pow(high / low, place) if each.scale == "log" else low + (high - low) * place
        )
        return round(value) if each.type == "int" else float(f"{value:.2g}")


def family_named(name):
    return Network() if name == "network" else Booster(name)
