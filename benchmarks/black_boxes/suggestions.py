"""The time that a suggestion takes with ten parameters, beside Optuna's GP, which needs PyTorch.

python -m benchmarks suggestions
"""

import time
from statistics import mean, median

import numpy as np

from benchmarks.black_boxes import functions
from benchmarks.black_boxes.tasks import smooth
from benchmarks.black_boxes.tuners import make_tuner

TASK, WINDOW = smooth(functions.levy, 10), 25


def seconds(name, known):
    """Those of each suggestion after `known` trials."""
    tuner, rng, times = make_tuner(name, TASK, 0), np.random.default_rng(0), []
    for number in range(known + WINDOW):
        if name == "gp" and number < known - 100:  # To suggest them all would only take longer.
            params = tuner.adopt(number, TASK.at_random(rng))
        else:
            began = time.perf_counter()
            params = tuner.ask(number)
            times.append(time.perf_counter() - began)
        tuner.tell(number, float(TASK.loss(params)), None)
    return times[-WINDOW:]


if __name__ == "__main__":
    print("| Sampler | Trials | Mean, ms | Median | Longest |\n|---|---|---|---|---|")
    for name, known in [("optuna-gp", 100), *(("gp", each) for each in (100, 1000, 5000))]:
        times = seconds(name, known)
        cells = (f"{1000 * each(times):.0f}" for each in (mean, median, max))
        print("", name, f"{known:,}", *cells, "", sep=" | ")
