"""A first layer whose weights are learnt as a product: W[i] = Σₖ E[i, k] V[k].

The inputs of a group share their rows of V, and E[i] is input i's embedding. An input on its own
has one row of V, and E[i] is its scale. W is made anew after each step, so that nothing else need
know of the factors.
"""

from hpsearch.nn.kernels.compiling import routine
from hpsearch.nn.kernels.matrices import corner, matrix, row
from hpsearch.nn.kernels.records import FIRST, GROUP_FIELDS, LAST, RANK, RATE, SHARED_ROW
from hpsearch.nn.kernels.signatures import Cells, Factors, Layer, Matrix
from hpsearch.nn.kernels.update import Step, descend, without_penalties
from hpsearch.nn.kernels.vectors import LANES, filled, if_less, sum_of


@routine
def update_factors(
    memory: Cells,
    factors: Factors,
    layer: Layer,
    first: int,
    height: int,
    gradient: Matrix,
    step: Step,
) -> None:
    """Take in a strip of ∂loss/∂W, and step each group that ends in it. Strips come in order."""
    own, shared, width = factors.embeddings, factors.shared, layer.width
    table, W = (
        matrix(memory, factors.table, GROUP_FIELDS),
        matrix(memory, layer.weights, layer.stride),
    )
    E, by_E = matrix(memory, own.weights, own.stride), matrix(memory, own.deltas, own.stride)
    by_V = matrix(memory, shared.deltas, shared.stride)
    for i in range(first, first + height):
        group = row(table, i)
        start, rank, place = int(group[FIRST]), int(group[RANK]), int(group[SHARED_ROW])
        V = matrix(memory, shared.weights + place * shared.stride, shared.stride)
        for k in range(rank):
            e, dot = filled(memory, row(E, i)[k]), filled(memory, 0)
            for j in range(0, width, LANES):
                g = gradient[i - first, j] + step.l2 * W[i, j]
                if step.l1 > 0:  # A threshold on one factor would be undone by the other.
                    g += if_less(0, W[i, j], step.l1, 0) - if_less(W[i, j], 0, step.l1, 0)
                dot += g * V[k, j]
                by_V[k, j] = e * g if i == start else by_V[k, j] + e * g
            row(by_E, i)[k] = sum_of(dot)
        if i < group[LAST]:
            continue
        descend(memory, shared, place, rank, by_V, without_penalties(step, 1.0, step.decay))
        own_step = without_penalties(step, float(group[RATE]), step.decay)
        descend(memory, own, start, i + 1 - start, corner(by_E, start, 0), own_step)
        for n in range(start, i + 1):
            for k in range(rank):
                e = filled(memory, row(E, n)[k])
                for j in range(0, width, LANES):
                    W[n, j] = W[n, j] + e * V[k, j] if k else e * V[k, j]
