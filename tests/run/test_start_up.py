"""What a run leaves unloaded until its first trial has begun."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

UP_TO_THE_FIRST_TRIAL = """
import sys, hpsearch
from hpsearch.search.backends import inline
from hpsearch.run import api

def start(self, job):
    print(*sys.modules, flush=True)
    import scipy
    print(scipy.stats.mode([1, 2, 2]).mode)  # As scikit-learn reaches it.
    sys.exit()

api.start_backend, inline.InlineBackend.start = lambda spec: inline.InlineBackend(), start
hpsearch.run_study({"data": {"path": "table.csv", "target": "y"}})
"""
A_STAND_IN_IS_ASKED = """
import sys
from hpsearch.utils.imports import import_sklearn
import_sklearn()
print(sys.modules["sklearn"].rankdata([5, 3]).tolist(), sys.modules["scipy.stats"].__spec__.name)
"""


def printed(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()


def test_the_first_trial_waits_for_no_slow_module_that_it_can_do_without(in_tmp):
    x = np.random.default_rng(0).normal(size=(2, 4000))
    pd.DataFrame({"x": x[0], "y": x.sum(axis=0) > 0}).to_csv("table.csv", index=False)
    modules, mode = printed(UP_TO_THE_FIRST_TRIAL)
    slow = {"scipy.stats", "scipy.optimize", "sklearn.metrics", "jinja2", "skops"}
    assert (slow & set(modules.split()), mode) == (set(), "2")


def test_a_scikit_learn_that_needs_scipy_stats_at_once_gets_the_real_one(in_tmp):
    Path("sklearn.py").write_text("from scipy.stats import rankdata")
    assert printed(A_STAND_IN_IS_ASKED) == ["[2.0, 1.0] scipy.stats"]
