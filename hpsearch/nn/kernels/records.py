"""The plain records that describe a network and its training to the kernels."""

from typing import NamedTuple

import numpy as np

# Where a layer's matrices lie in the network's one block of memory. Layer 0 holds the inputs.
LAYER = np.dtype(
    [
        ("units", np.intp),
        ("width", np.intp),  # `units`, rounded up to whole vectors
        ("stride", np.intp),  # from one row to the next, in all of the matrices below
        # A row for each unit of the layer below, then one of biases at its `width`:
        ("weights", np.intp),
        ("seen", np.intp),  # what the batch sees; `weights` itself without weight noise
        ("velocity", np.intp),  # also Adam's mean gradient
        ("variance", np.intp),  # Adam's mean squared gradient
        # A row for each row of the batch:
        ("outputs", np.intp),
        ("slopes", np.intp),  # ∂output/∂z, or `outputs` if they tell it; at last, the targets
        ("deltas", np.intp),  # ∂loss/∂z
        ("strip", np.intp),  # rows of the gradient that are made and used at a time
    ]
)

# Where the matrices of `kernels.lookup` lie. It is not used if `most_bases` is 0.
LOOKUP = np.dtype(
    [
        ("most_bases", np.intp),
        ("stride", np.intp),  # of the next two, which have a column for each input
        ("form", np.intp),  # the rows LOW, SPAN and LINK
        ("bases", np.intp),
        # As wide as the first layer:
        ("table", np.intp),  # a row for each input, then one for each base
        ("base_deltas", np.intp),
        # A list for each row of the batch, and one for each row of the table:
        ("by_row", np.intp),
        ("row_room", np.intp),
        ("by_column", np.intp),
        ("column_room", np.intp),
    ]
)
# LINK is 1 where the next input goes on with this one's chain. No chain leaves its strip.
LOW, SPAN, LINK = range(3)

# Where the matrices of `kernels.waves` lie. It is not used if `count` is 0.
WAVES = np.dtype(
    [
        ("count", np.intp),
        ("learnt", LAYER),  # the rows FREQUENCY and PHASE, with a column for each wave
        ("fixed", np.intp),  # the rows SOURCE and HEIGHT, at the same stride
        # A row for each row of the batch, at the same stride:
        ("sources", np.intp),
        ("slopes", np.intp),  # ∂wave/∂phase
        ("deltas", np.intp),  # ∂loss/∂wave
    ]
)
FREQUENCY, PHASE = range(2)
SOURCE, HEIGHT = range(2)

# Where the matrices of `kernels.factors` lie. It is not used if `table` is 0.
FACTORS = np.dtype(
    [
        ("table", np.intp),  # a row of GROUP_FIELDS cells for each input, about its group
        ("embeddings", LAYER),  # a row for each input; `deltas` has its gradient
        ("shared", LAYER),  # RANK rows for each group; `deltas` has one group's gradient
    ]
)
GROUP_FIELDS = 5
FIRST, LAST, RANK, SHARED_ROW, RATE = range(GROUP_FIELDS)

# What stands in front of, or in place of, the first layer's plain product.
FRONT = np.dtype([("lookup", LOOKUP), ("waves", WAVES), ("factors", FACTORS)])

IDENTITY, RELU, TANH, LOGISTIC, SILU, MISH = range(6)
ACTIVATIONS = {
    "identity": IDENTITY,
    "relu": RELU,
    "tanh": TANH,
    "logistic": LOGISTIC,
    "silu": SILU,
    "mish": MISH,
}

# An output function with its loss.
SOFTMAX, LOGISTIC_ENTROPY, LOGISTIC_SQUARES, LINEAR = range(4)
KINDS = {
    "softmax": SOFTMAX,
    "logistic_entropy": LOGISTIC_ENTROPY,
    "logistic_squares": LOGISTIC_SQUARES,
    "linear": LINEAR,
}

# What a head is to match: a class index, as many target columns as it has units, or the inputs.
LABEL, COLUMNS, INPUTS = range(3)
SOURCES = {"label": LABEL, "columns": COLUMNS, "inputs": INPUTS}

HEAD = np.dtype(
    [
        ("kind", np.intp),
        ("source", np.intp),
        ("start", np.intp),  # its first unit in the last layer
        ("units", np.intp),
        ("column", np.intp),  # its first column in the targets
        ("weight", np.float64),
        ("smoothing", np.float64),
    ]
)


class Noise(NamedTuple):
    input_dropout: float = 0.0
    input_noise: float = 0.0
    dropout: float = 0.0
    hidden_noise: float = 0.0
    weight_noise: float = 0.0


class OptimizerSettings(NamedTuple):
    """How a gradient changes the weights. A bound of 0 is no bound."""

    rate: float = 0.0
    momentum: float = 0.0
    l2: float = 0.0
    l1: float = 0.0
    max_norm: float = 0.0
    norm_limit: float = 0.0
    adam: bool = False
    nesterov: bool = False
    beta_2: float = 0.999
    weight_decay: float = 0.0
    clip_norm: float = 0.0
