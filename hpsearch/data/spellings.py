"""A table with the names, the order of columns and the labels that a model has."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from hpsearch.data.io.table import RawTable

if TYPE_CHECKING:
    from hpsearch.spec.resolved import Spellings


def respell(table: RawTable, spellings: "Spellings | None") -> None:
    """Change the table in place. The columns that the model does not know come last."""
    if spellings is None:
        return
    others = dict(table.columns)
    known = {name: others.pop(own) for own, name in spellings.columns.items() if own in others}
    table.columns = known | {name: cells for name, cells in others.items() if name not in known}
    for name in spellings.classes.keys() & known.keys():
        classes, cells = spellings.classes[name], known[name]
        counts = Counter(label.casefold() for label in classes)
        usual = {label.casefold(): label for label in classes if counts[label.casefold()] == 1}
        texts = [usual.get(text.casefold(), text) for text in cells.texts]
        table.columns[name] = replace(cells, texts=texts)
