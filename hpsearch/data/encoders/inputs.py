"""Each output of an encoder, with a name and the user's column that it comes from."""

from collections.abc import Iterator
from dataclasses import replace

from hpsearch.data.columns.categorical import word_column
from hpsearch.data.encoders.layout import Input, InputLayout
from hpsearch.data.encoders.levels import MOST_MEANS
from hpsearch.data.encoders.sparse import SparseEncoder
from hpsearch.data.encoders.table import TableEncoder


def described_layout(encoder: TableEncoder) -> InputLayout:
    """A fitted encoder's layout with its `inputs`, which predictions have no time for."""
    return replace(encoder.layout, inputs=tuple(_inputs(encoder)))


def _inputs(encoder: TableEncoder) -> Iterator[Input]:
    numbers = [Input(name, name, "number") for name in encoder.lookups.numbers]
    for name, parts in encoder.calendar_.items():
        numbers += [Input(f"{name} ({part})", name) for part in parts]
    yield from _of_numbers(encoder, numbers)
    for name, cycles in encoder.cycles_.items():
        yield from (Input(f"{name} ({f} of {c})", name) for c in cycles for f in ("sin", "cos"))
    owners = {word_column(name): name for name in encoder.schema.words}
    for name, width in encoder.level_widths_.items():
        own = Input(name, owners.get(name, name))
        yield from [own._replace(role="code")] if encoder.level_codes else _several(own, width)
    for number, (thresholds, _) in zip(numbers, encoder.steps_, strict=False):
        yield from _several(Input(f"{number.name} step", number.column), len(thresholds))
    if encoder.sparse_:
        yield from _of_sparse(encoder.sparse_)
    if encoder.time is not None:
        yield Input(f"{encoder.time} (trend)", encoder.time)


def _several(like: Input, count: int) -> list[Input]:
    return [like._replace(name=f"{like.name} ({place + 1})") for place in range(count)]


def _of_numbers(encoder: TableEncoder, numbers: list[Input]) -> Iterator[Input]:
    def missing(number: Input) -> Input:
        return Input(f"{number.name} (missing)", number.column, "missing")

    if encoder.numeric != "piecewise":
        yield from numbers
        yield from (missing(numbers[place]) for place in getattr(encoder, "with_gaps_", ()))
        return
    bins = encoder.piecewise_
    for number, ramps, has in zip(numbers, bins.ramp_means_, bins.has_missing_, strict=True):
        yield number
        yield from _several(Input(f"{number.name} bin", number.column), len(ramps))
        yield from [missing(number)] * int(has)


def _of_sparse(sparse: SparseEncoder) -> Iterator[Input]:
    for name, text in sparse.texts.items():
        yield from _several(Input(f"{name} text", name), len(text.centre))
    for name in sparse.levels:
        yield Input(f"{name} (frequency)", name)
        yield from _several(Input(f"{name} mean", name), min(sparse.outputs, MOST_MEANS))
    yield from _several(Input("linear score", None), sparse.outputs)
