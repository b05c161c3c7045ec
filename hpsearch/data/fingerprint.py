"""A hash of what rows say, whatever file they came from."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np
import pandas as pd

from hpsearch.data.columns.numeric import narrow
from hpsearch.data.io.table import name_key


def fingerprint(columns: Iterable[tuple[str, np.ndarray | pd.Categorical]]) -> str:
    """Hash named columns, in any order. Rounding to float32 hides how a number was printed."""
    digests = sorted(_digest(name, values) for name, values in columns)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _digest(name: str, values: np.ndarray | pd.Categorical) -> bytes:
    digest = hashlib.sha256(json.dumps(name_key(name)).encode())
    if isinstance(values, pd.Categorical):
        digest.update(json.dumps(list(values.categories)).encode())
        digest.update(b"text" if values.ordered else b"")
        values = values.codes.astype("<i4")
    elif values.dtype.kind == "M":
        values = values.astype("<i8")
    elif values.dtype.kind == "f":
        # Adding zero turns -0.0 into 0.0; NaN has many bit patterns and infinity only one.
        values = np.where(np.isnan(values), np.inf, narrow(values) + 0).astype("<f4")
    digest.update(np.ascontiguousarray(values).data)
    return digest.digest()
