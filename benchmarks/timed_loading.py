"""Loading a table as a run does, with one step of it timed."""

import time
from unittest.mock import patch

from hpsearch.data import dataset
from hpsearch.spec.data import DataSpec, ValidationSpec


def load_timing(step, section, from_python, seed=0):
    """The dataset, and the CPU seconds of the function that `dataset` calls by the name `step`."""
    seconds, function = [], getattr(dataset, step)

    def timed(*arguments):
        began = time.process_time()
        found = function(*arguments)
        seconds.append(time.process_time() - began)
        return found

    with patch.object(dataset, step, timed):
        loaded = dataset.load_dataset(
            DataSpec(**section), ValidationSpec(), seed, from_python=from_python
        )
    return loaded, seconds[0]
