"""Text and many levels as a few inputs. The class's path and attributes are a stored format."""

import numpy as np
import pandas as pd

from hpsearch.data.columns.schema import Schema
from hpsearch.data.columns.terms import terms_of
from hpsearch.data.encoders.cross_fitting import MOST_OUTPUTS, Block, CrossFit, Design, fit_ridges
from hpsearch.data.encoders.levels import MOST_MEANS, LevelTable
from hpsearch.data.encoders.tfidf import TfIdf
from hpsearch.data.piecewise import row_blocks
from hpsearch.data.rows import Rows

_TEXT_COMPONENTS, _NAME_COMPONENTS = 64, 16
_MOST_TERMS = 1 << 16
_MOST_TERM_COEFFICIENTS = 1 << 19
_MOST_LEVEL_COEFFICIENTS = 1 << 21
_MOST_WORDS, _MOST_WORDS_IN_A_HURRY = 6_000_000, 600_000
_WORDS_A_NEW_WORD = 4
_OUTPUTS_AT_NO_COST = 4
_LEAST_ROWS, _SCALED_ROWS = 2_000, 10_000
_LEAST_REPEATED = 0.05
_CELLS_A_ROW = 16
FARTHEST = 4.0
# Scores outweigh standardised numbers, so that a network leans on them first.
SCORE_GAIN = 3.0
_SECONDS_A_WORD, _SECONDS_A_COEFFICIENT, _TERMS_A_WORD = 1.2e-6, 1.5e-6, 4


class SparseEncoder:
    """Each text's SVD; each column's frequency and target means; and one linear model's scores.

    The linear model takes all terms and levels, and the table's other inputs (`plain`) so that it
    credits no word with what those explain.
    """

    def __init__(self, schema: Schema, rows: Rows, fit: CrossFit | None) -> None:
        """Learn what needs no targets. Without `fit` there will be no means and no scores."""
        self.outputs = 0 if fit is None else fit.y.shape[1]
        outputs, sample = max(self.outputs, 1), rows.X.iloc[self.sample(schema, rows)]
        terms = min(_MOST_TERMS, _MOST_TERM_COEFFICIENTS // outputs)
        components = dict.fromkeys(schema.text, _TEXT_COMPONENTS)
        components |= dict.fromkeys(schema.named_levels, _NAME_COMPONENTS)
        if schema.is_hurried:
            terms, components = terms // 4, dict.fromkeys(components, 0)
        self.texts = {name: TfIdf.of(sample[name], terms, n) for name, n in components.items()}
        self.levels = {
            name: LevelTable.of(rows.X[name], _MOST_LEVEL_COEFFICIENTS // outputs)
            for name in schema.many_levels + [each for each in schema.text if repeats(rows.X[each])]
        }

    @property
    def components(self) -> int:
        """How many inputs, which come first, are those of an SVD."""
        return sum(len(text.centre) for text in self.texts.values())

    @property
    def width(self) -> int:
        a_column = 1 + min(self.outputs, MOST_MEANS)
        return self.components + len(self.levels) * a_column + self.outputs

    def sample(self, schema: Schema, rows: Rows) -> np.ndarray:
        """The rows that terms and the linear model are learnt from, which bounds their time."""
        words = len(rows) + _words(schema, rows)
        most = _MOST_WORDS_IN_A_HURRY if schema.is_hurried else _MOST_WORDS
        share = most / words / max(self.outputs / _OUTPUTS_AT_NO_COST, 1)
        order = np.random.default_rng(0).permutation(len(rows))
        order = order[np.argsort(~rows.labelled[order], kind="stable")]
        return np.sort(order[: max(int(share * len(rows)), _LEAST_ROWS)])

    def learn(
        self, X: pd.DataFrame, plain: np.ndarray, fit: CrossFit, sample: np.ndarray
    ) -> np.ndarray:
        """Learn from the targets, and encode each training row without its own."""
        inputs = self._components(X)
        for name, table in self.levels.items():
            self.levels[name], encoded = table.learn(X[name], fit)
            inputs.append(encoded)
        known = np.ma.masked_invalid(
            plain[sample[:: len(sample) // _SCALED_ROWS + 1]].astype(float)
        )
        self.centre = known.mean(axis=0).filled(0)
        # Rare indicators keep their size, and so their share of the penalty.
        is_indicator = ((known == 0) | (known == 1)).all(axis=0).filled(True)
        spread = known.std(axis=0).filled(0)
        self.scale = np.where(is_indicator | (spread == 0), 1, spread)
        found = fit_ridges(self._design(X.iloc[sample], plain[sample]), fit.take(sample))
        self.coefficients = found[:, -1].astype(np.float16)  # They are most of a model's file.
        scores = np.zeros_like(fit.y)
        for model in np.unique(fit.parts):
            rows = np.flatnonzero(fit.parts == model)
            scores[rows] = self._scores(X.iloc[rows], plain[rows], found[:, model])
        return np.hstack([*inputs, scores], dtype=np.float32)

    def encode(self, X: pd.DataFrame, plain: np.ndarray) -> np.ndarray:
        """Encode new rows."""
        inputs = self._components(X)
        inputs += [table.encode(X[name]) for name, table in self.levels.items()]
        if self.outputs:
            inputs.append(self._scores(X, plain, self.coefficients.astype(np.float32)))
        return np.hstack(inputs, dtype=np.float32)

    def _components(self, X: pd.DataFrame) -> list[np.ndarray]:
        blocks = list(row_blocks(len(X), _CELLS_A_ROW))
        return [
            np.vstack([text.reduced(X[name].iloc[rows]) for rows in blocks])
            for name, text in self.texts.items()
        ]

    def _scores(self, X: pd.DataFrame, plain: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(X), _CELLS_A_ROW)
        scores = [self._design(X.iloc[rows], plain[rows]).times(coefficients) for rows in blocks]
        return SCORE_GAIN * np.vstack(scores)

    def _design(self, X: pd.DataFrame, plain: np.ndarray) -> Design:
        scaled = np.nan_to_num((plain - self.centre) / self.scale).clip(-FARTHEST, FARTHEST)
        blocks: list[Block] = [(scaled.astype(np.float32),)]
        blocks += [(table.one_hot(X[name]),) for name, table in self.levels.items()]
        for name, text in self.texts.items():
            blocks += text.design(X[name]).blocks
        return Design(blocks)


def sparse_seconds(schema: Schema, rows: Rows, outputs: int) -> float:
    """The seconds that these rows take to learn, roughly, without a hurry."""
    words, outputs = _words(schema, rows), min(outputs, MOST_OUTPUTS)
    learnt = min(words * max(outputs / _OUTPUTS_AT_NO_COST, 1), _MOST_WORDS)
    most = 2 * len(schema.text + schema.named_levels) * _MOST_TERM_COEFFICIENTS
    coefficients = min(_TERMS_A_WORD * words * outputs, most)
    return _SECONDS_A_WORD * (words + learnt) / 2 + _SECONDS_A_COEFFICIENT * coefficients


def _words(schema: Schema, rows: Rows) -> int:
    """The work in words. A level is one, and a distinct word as several, for its n-grams."""
    words = len(rows) * len(schema.many_levels)
    for column in (rows.X[name] for name in schema.text + schema.named_levels):
        chunks = terms_of(column).chunks
        own = int(np.diff(chunks.indptr)[column.array.codes].sum())
        words += own + _WORDS_A_NEW_WORD * min(own, chunks.shape[1])
    return words


def repeats(column: pd.Series) -> bool:
    """Whether enough whole texts recur, or are missing, to be learnt as levels too."""
    return len(pd.unique(column.array.codes)) <= (1 - _LEAST_REPEATED) * len(column)
