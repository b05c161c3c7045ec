"""The outputs of several blends on the test rows, or on as many of them as there is time for."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hpsearch.data.rows import Rows
from hpsearch.final.members import Member, encoder_of
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.utils import clock

Blends = Mapping[str, Sequence[Sequence[Member]]]
"""Under each name, one blend for each seed."""

_FIRST_BLOCK = 250
_CELLS_A_BLOCK = 1 << 24
_BLOCK_GROWTH = 4


def outputs_in_time(
    study: SupervisedStudy, blends: Blends, deadline: float
) -> tuple[np.ndarray, dict[str, list[np.ndarray]]]:
    """The positions of the rows that were scored, and the outputs.

    Rows are taken in random order, so that those scored by the deadline are a fair sample.
    """
    rows = study.dataset.test
    assert rows is not None
    order = np.random.default_rng(0).permutation(len(rows))
    most = max(_CELLS_A_BLOCK // max(study.fold_encoders[0].width, 1), 1)
    size = most if math.isinf(deadline) else min(_FIRST_BLOCK, most)
    blocks, done = [], 0
    while done < len(rows) and size > 0:
        began, part = clock.now(), order[done : done + size]
        blocks.append(_outputs(study, blends, rows.take(part)))
        done += len(part)
        affordable = len(part) * clock.until(deadline) / max(clock.now() - began, 1e-9)
        size = int(min(_BLOCK_GROWTH * size, most, affordable))
    back = np.argsort(order[:done])
    return order[:done][back], {
        name: [
            np.concatenate([each[name][seed] for each in blocks])[back]
            for seed in range(len(seeds))
        ]
        for name, seeds in blends.items()
    }


def _outputs(study: SupervisedStudy, blends: Blends, rows: Rows) -> dict[str, list[np.ndarray]]:
    """Each encoding is made once, and each model asked once."""
    layout = study.metric.outputs
    members = {id(m.model): m for seeds in blends.values() for blend in seeds for m in blend}
    found: dict[int, np.ndarray] = {}
    for encoding, example in {member.encoding: member for member in members.values()}.items():
        encoded = encoder_of(study, example).transform(rows.X)
        own = {key: each for key, each in members.items() if each.encoding == encoding}
        found |= {key: layout.of(each.model, encoded) for key, each in own.items()}
    zero = np.zeros((len(rows), sum(layout.widths)))
    return {
        name: [sum((m.weight * found[id(m.model)] for m in blend), zero) for blend in seeds]
        for name, seeds in blends.items()
    }
