"""Holding a graph to the Python model, on rows that are made up to strain it."""

import warnings
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from hpsearch.data.encoders.table import TableEncoder
from hpsearch.model.onnx.columns import IMAGES, input_type
from hpsearch.model.onnx.levels import MOST_MATCHED, Vocabulary
from hpsearch.model.tuned import TunedModel, blended_outputs, decided
from hpsearch.utils.errors import SearchError

TOLERANCE = 1e-4
"""The largest difference allowed, as a share of an output's range."""
CHECKED_ROWS = 400
_MISSING_SHARE = 0.08

Feed = dict[str, np.ndarray]


def check(content: bytes, model: TunedModel, vocabularies: dict[str, Vocabulary]) -> float:
    """The largest difference, as a share of its output's range. Raises if that is too large."""
    feed = made_up_rows(model, vocabularies, np.random.default_rng(0))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    # Only the graph's rows are rounded, so that what an input's type loses is counted.
    schema = model.encoder.schema
    taken = {
        n: v if n not in schema.kinds else v.astype(input_type(schema, n)) for n, v in feed.items()
    }
    found, worst = iter(session.run(None, taken)), 0.0
    with warnings.catch_warnings(action="ignore"):
        outputs = blended_outputs(model, schema.columns_of(_for_python(model, feed)))
    parts = list(zip(model.outputs.by_target(outputs), decided(model, outputs), strict=True))
    if numbers := [part for part, _ in parts if part.shape[1] == 1]:
        wanted = np.hstack(numbers)
        ranges = np.maximum(np.ptp(wanted, axis=0), 0.01 * np.abs(wanted).max(axis=0) + 1e-30)
        worst = float(np.max(np.abs(next(found) - wanted) / ranges))
    for shares, labels in (each for each in parts if each[0].shape[1] > 1):
        own_labels, own_shares = next(found), next(found)
        worst = float(np.max([worst, np.abs(own_shares - shares).max()]))
        if np.any((own_labels != labels) & _are_clear(shares, model)):
            worst = 1.0
    if not worst <= TOLERANCE:
        raise SearchError(
            f"the ONNX graph and the Python model differ by {worst:.2g} of an output's range, and "
            f"{TOLERANCE:g} is allowed, so nothing was written. `hpsearch serve-model` runs the "
            "Python model itself."
        )
    return worst


def made_up_rows(
    model: TunedModel, vocabularies: dict[str, Vocabulary], rng: np.random.Generator
) -> Feed:
    """Rows that are spread as training's, with missing values, unseen levels and odd spellings."""
    schema, encoder = model.encoder.schema, model.encoders_[0]
    if schema.image_shape:
        shape = CHECKED_ROWS, *schema.image_shape
        pixels = rng.random(shape) * (rng.random(shape) < 0.3) * schema.pixel_scale
        return {IMAGES: pixels.astype(np.float32)}
    places = {name: i for i, name in enumerate(encoder.lookups.numbers)}
    parts = [(name, part) for name, own in encoder.calendar_.items() for part in own]
    places |= {name: i for i, (name, part) in enumerate(parts, len(places)) if part == "elapsed"}
    feed = {}
    for name in schema.kinds:
        if (kind := schema.kind_of(name).encoded_as) == "categorical":
            values = rng.choice(np.array(_texts(vocabularies[name]), object), CHECKED_ROWS)
        elif kind == "boolean":
            values = rng.integers(2, size=CHECKED_ROWS)
        else:
            values = _numbers(encoder, places.get(name), rng)
            values = np.round(values.clip(-80_000, 80_000) * 86400) if kind == "date" else values
        missing = "" if kind == "categorical" else np.nan
        values = np.where(rng.random(CHECKED_ROWS) < _MISSING_SHARE, missing, values)
        feed[name] = values[:, None]
    return feed


def _texts(vocabulary: Vocabulary) -> list[str]:
    # Common levels stay common among many rare ones.
    named, rare = vocabulary.named[:MOST_MATCHED], vocabulary.rare[:MOST_MATCHED]
    levels = named * (1 + len(rare) // max(len(named), 1)) + rare
    odd = [f"  {each.swapcase()} " for each in levels if each.isascii() and len(each) > 2]
    unseen = ["a level that is new"] * (1 + len(levels) // 5)
    return [*levels, *odd[::2], *unseen, "N/A", *vocabulary.spellings[:MOST_MATCHED]]


def _numbers(encoder: TableEncoder, place: int | None, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_t(5, CHECKED_ROWS)
    if place is None:
        return noise
    if encoder.numeric != "piecewise":
        return encoder.mean_[place] + encoder.scale_[place] * noise
    edges = rng.choice(encoder.piecewise_.edges_[place], CHECKED_ROWS)
    return edges + encoder.piecewise_.scale_[place] * 0.3 * noise * (rng.random(CHECKED_ROWS) < 0.8)


def _for_python(model: TunedModel, feed: Feed) -> Any:
    if model.encoder.schema.image_shape:
        return feed[IMAGES]
    columns = {name: values[:, 0] for name, values in feed.items()}
    dates = model.encoder.schema.encoded_as("date")
    return pd.DataFrame(columns | {name: pd.to_datetime(columns[name], unit="s") for name in dates})


def _are_clear(shares: np.ndarray, model: TunedModel) -> np.ndarray:
    """Which rows' labels do not hang on a rounding error."""
    if model.threshold is not None:
        return np.abs(shares[:, model.target.positive] - model.threshold) > TOLERANCE
    second, first = np.sort(shares, axis=1)[:, -2:].T
    return first - second > 2 * TOLERANCE
