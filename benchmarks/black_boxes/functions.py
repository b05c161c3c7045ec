"""Test functions on the unit cube, each with a minimum of 0.

Branin's, Hartmann's and the rest are the classics, with their published constants. Those that take
a `z` are given a point less their optimum, so that no optimum lies at the centre.
"""

import numpy as np

_HARTMANN_HEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
_HARTMANN = {
    3: (
        [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
        3.86278,
    ),
    6: (
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ],
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ],
        3.32237,
    ),
}


def hartmann(u):
    widths, centres, depth = _HARTMANN[len(u)]
    distances = (np.array(widths) * (u - np.array(centres) / 1e4) ** 2).sum(axis=1)
    return depth - _HARTMANN_HEIGHTS @ np.exp(-distances)


def branin(u):
    x, y = 15 * u[0] - 5, 15 * u[1]
    bowl = (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10 - 0.397887


def camel(u):
    x, y = 5 * u[0] - 3, 3 * u[1] - 2
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + 4 * (y**2 - 1) * y**2 + 1.031629


def styblinski_tang(u):
    x = 10 * u - 5
    return (x**4 - 16 * x**2 + 5 * x).sum() / 2 + 39.166166 * len(x)


def sphere(z):
    return z @ z


def ellipsoid(z):
    """Axes whose weights span a factor of 100, at an angle to the parameters."""
    turn, _ = np.linalg.qr(np.random.default_rng(len(z)).normal(size=(len(z), len(z))))
    return np.logspace(0, -2, len(z)) @ (turn @ z) ** 2


def few_matter(z):
    return 0.6 ** np.arange(len(z)) @ z**2


def rosenbrock(z):
    x = 4 * z + 1
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum()


def levy(z):
    w = 1 + 5 * z
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle + last


def ackley(z):
    x = 20 * z
    funnel = 20 - 20 * np.exp(-0.2 * np.sqrt((x**2).mean()))
    return funnel + np.e - np.exp(np.cos(2 * np.pi * x).mean())


def rastrigin(z):
    x = 5 * z
    return (x**2 + 2 - 2 * np.cos(2 * np.pi * x)).sum()


def cone(z):
    return 0.8 ** np.arange(len(z)) @ np.abs(z)


def cliff(z):
    """A loss against learning rates: gentle on one side, steep on the other, and then level."""
    slopes = 0.7 ** np.arange(len(z)) @ (np.exp(6 * z) - 6 * z - 1)
    return np.tanh((slopes + 10 * (z[0] + z[1]) ** 2) / 8)
