import multiprocessing
import subprocess
import sys

import pytest

# As a notebook's cell, it has no file and no guard.
CELL = """
import multiprocessing, sys
from hpsearch import run_study

SHIFT = 10

class Shifted:
    def __init__(self, number):
        self.number = number + SHIFT

def helper(number):
    return Shifted(number * 2)

def train(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return sum(each.number for each in pool.map(helper, [1, 2]))

search = {"workers": 1, "sampler": "grid", "trial_timeout": 100}
space = {"method": multiprocessing.get_all_start_methods()}
study = {"metric": "loss", "direction": "minimize", "space": space, "search": search}
print(*run_study(study, function=train).trials["value"])
"""


@pytest.mark.slow
def test_a_notebooks_function_has_a_pool_under_every_start_method(in_tmp):
    printed = subprocess.check_output([sys.executable, "-c", CELL], text=True)
    assert printed.split() == ["26.0"] * len(multiprocessing.get_all_start_methods())
