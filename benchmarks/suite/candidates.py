"""Settings that might enter the network's portfolio: drawn at random, or bred from good ones."""

import math

from hpsearch.objectives.supervised.network.defaults import RELATIVE

PLAIN = {
    "width": 1, "depth": 2, "batch": 1, "epochs": 1, "learning_rate": 0.003, "momentum": 0.9,
    "l2": 1e-4, "weight_decay": 0, "dropout": 0.1, "dropout_schedule": "constant",
    "input_noise": 0, "activation": "relu", "scaling_rate": 0, "embedding_size": 0, "n_bins": 24,
    "periodic": 0,
}  # fmt: skip
"""The untuned network, without its learnt scales."""
CHOICES = RELATIVE | {
    "scaling_rate": [0, 3, 6, 12, 24, 48],
    "dropout": [0, 0.05, 0.1, 0.2, 0.35],
    "dropout_schedule": ["constant", "cosine"],
    "activation": ["relu", "silu", "mish"],
    "n_bins": [0, 6, 12, 24],
    "embedding_size": [0, 4, 8],
    "input_noise": [0, 0.03, 0.1, 0.2],
    "momentum": [0.5, 0.8, 0.9, 0.95],
    "periodic": [0, 8],
}
RANGES = {
    "learning_rate": (5e-4, 2e-2),
    "weight_decay": (0.01, 3),
    "l2": (1e-6, 3e-3),
    "periodic_scale": (0.05, 5),
}
_MAY_BE_ZERO = ("weight_decay", "l2")
_CHANGES, _SHARE_OF_THE_OTHER, _SPREAD = 4, 0.25, 0.8


def _rounded(value):
    return float(f"{value:.2g}")


def _any_value(name, rng):
    if name in CHOICES:
        return rng.choice(CHOICES[name])
    if name in _MAY_BE_ZERO and rng.random() < 0.5:
        return 0
    return _rounded(math.exp(rng.uniform(*map(math.log, RANGES[name]))))


def _near(name, value, rng):
    if name in RANGES and value:
        low, high = RANGES[name]
        return _rounded(min(max(value * math.exp(rng.gauss(0, _SPREAD)), low), high))
    if value not in CHOICES.get(name, ()):
        return _any_value(name, rng)
    place = CHOICES[name].index(value) + rng.choice([-1, 1])
    return CHOICES[name][min(max(place, 0), len(CHOICES[name]) - 1)]


def _settled(entry):
    return {name: each for name, each in entry.items() if entry["periodic"] or name in PLAIN}


def drawn(rng):
    return _settled({name: _any_value(name, rng) for name in CHOICES | RANGES})


def bred(parents, rng):
    one, other = ({"periodic_scale": 1} | rng.choice(parents) for _ in range(2))
    entry = {name: (other if rng.random() < _SHARE_OF_THE_OTHER else one)[name] for name in one}
    for name in rng.sample(sorted(entry), _CHANGES):
        entry[name] = _near(name, entry[name], rng)
    return _settled(entry)


def is_in_the_space(entry):
    return all(name in RANGES or each in CHOICES.get(name, ()) for name, each in entry.items())
