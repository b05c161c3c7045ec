"""Pausing the folds' networks at a rung, and going on from their checkpoint."""

from collections.abc import Sequence

import numpy as np

from hpsearch.nn import BaseNetwork
from hpsearch.nn.parameters import FULL_BATCH_SOLVERS
from hpsearch.objectives.supervised.trainer import Allowance
from hpsearch.search.checkpoints import load_arrays, save_arrays
from hpsearch.search.job import Job

State = dict[str, np.ndarray]


class NetworkLeg:
    """The epochs of one job. A full-batch solver keeps no state, so it is trained in one leg."""

    def __init__(self, job: Job, networks: Sequence[BaseNetwork]) -> None:
        self._job, self._networks, saved = job, networks, load_arrays(job)
        can_pause = job.leg and not job.trace and networks[0].solver not in FULL_BATCH_SOLVERS
        self.stop = job.leg.stop if job.leg and can_pause else None
        self.states: list[State | None] = [
            {
                name.partition("/")[2]: each
                for name, each in saved.items()
                if name.startswith(f"{i}/")
            }
            if can_pause
            else None
            for i in range(len(networks))
        ]
        self.done = max(len(each.get("losses", ())) if each else 0 for each in self.states)
        # The search may have been killed before it stored the pause.
        if self.stop and self.done >= self.stop:
            self.states, self.done = [{} for _ in networks], 0

    def end(self, allowance: Allowance) -> bool:
        """Save the checkpoint if the job pauses, and say whether it does."""
        goes_on = (each.n_iter_ == self.stop != each.max_iter for each in self._networks)
        states = self.states if any(goes_on) and not allowance.is_spent else []
        flat = {
            f"{i}/{key}": each for i, own in enumerate(states) for key, each in (own or {}).items()
        }
        save_arrays(self._job, flat)
        return bool(flat)
