"""A Weights & Biases sweep configuration as a study file."""

from hpsearch.cli.sweeps.study import study_for_sweep

__all__ = ["study_for_sweep"]
