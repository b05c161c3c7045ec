"""A network's weights, as they pass between its estimator and its solvers."""

import numpy as np

Weights = list[np.ndarray]
"""A matrix for each layer: a row for each input, then a row of biases."""
