"""scored_test.npz: the model's outputs on the test rows, which `compare` pairs with others'.

It holds no feature's values: only a hash of each column, to tell whose rows they are.
"""

import io
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from hpsearch.data.dataset import Dataset
from hpsearch.data.fingerprint import fingerprint
from hpsearch.data.rows import Rows
from hpsearch.model.metrics.metric import Metric
from hpsearch.model.outputs import Outputs
from hpsearch.model.target_scale import TargetScale
from hpsearch.spec.study import StudySpec

_HASHED_ROWS, _HASHED_COLUMNS = 500, 1000
_ROW_PARTS = ("y", "groups", "times", "weights")


@dataclass(frozen=True, eq=False)
class ScoredTest:
    rows: Rows
    """All the test rows, without their features, and with only the order of their times."""
    scored: np.ndarray
    """The ascending positions of those that there was time to score."""
    outputs: np.ndarray
    metric: Metric
    about: dict[str, Any]
    """The `classes`, the `positive` one, the `columns`' hashes, and the split's `seed`, if any."""

    @classmethod
    def of(
        cls,
        spec: StudySpec,
        dataset: Dataset,
        metric: Metric,
        scored: np.ndarray,
        outputs: np.ndarray,
    ) -> Self:
        rows, target = dataset.test, dataset.target
        assert rows is not None
        assert spec.data is not None
        is_drawn = (
            spec.validation.shuffle and rows.times is None and not isinstance(spec.data.test, Path)
        )
        some = rows.X.iloc[:: len(rows) // _HASHED_ROWS + 1]
        kinds = list(dataset.schema.kinds.items())[:_HASHED_COLUMNS]
        about = {
            "classes": [each if each is None else list(map(str, each)) for each in target.classes],
            "positive": str(target.positive_label),
            "columns": {f"{kind} {name}": _hash(some[name]) for name, kind in kinds},
            "seed": spec.seed if is_drawn else None,
        }
        order = None if rows.times is None else np.unique(rows.times, return_inverse=True)[1]
        return cls(replace(rows, X=rows.X[[]], times=order), scored, outputs, metric, about)

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(io.BytesIO(path.read_bytes())) as arrays:
            about = json.loads(arrays["about"].tobytes())
            parts = {name: arrays[name] for name in _ROW_PARTS if name in arrays}
            rows = Rows(pd.DataFrame(index=range(len(parts["y"]))), **parts)
            metric = about.pop("metric")
            scale = TargetScale(**metric["outputs"].pop("scale"))
            metric["outputs"] = Outputs(**metric["outputs"], scale=scale)
            return cls(rows, arrays["scored"], arrays["outputs"], Metric(**metric), about)

    def content(self) -> bytes:
        about = json.dumps(self.about | {"metric": asdict(self.metric)}).encode()
        parts = {name: getattr(self.rows, name) for name in _ROW_PARTS}
        parts |= {"scored": self.scored, "outputs": self.outputs}
        parts["about"] = np.frombuffer(about, np.uint8)
        np.savez(file := io.BytesIO(), **{n: each for n, each in parts.items() if each is not None})
        return file.getvalue()

    def has_the_rows_of(self, other: Self) -> bool:
        """Equal classes are no proof: a file that is sorted by class gives them for any seed."""
        y, ours, theirs = self.rows.y, self.about["columns"], other.about["columns"]
        if not np.array_equal(y, other.rows.y, equal_nan=True):
            return False
        if len(np.unique(y)) > len(y) / 2:
            return True
        agree = {ours[name] == theirs[name] for name in ours.keys() & theirs.keys()}
        return agree == {True} or (agree != {False} and self.about["seed"] == other.about["seed"])


def _hash(column: pd.Series) -> str:
    values = column.to_numpy() if column.dtype.kind in "fM" else pd.Categorical(column.tolist())
    return fingerprint([("", values)])[:16]
