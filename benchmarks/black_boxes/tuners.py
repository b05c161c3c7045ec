"""Each tuner behind the same three methods: `ask`, `tell` and `winner`."""

import logging
import warnings

from benchmarks.black_boxes.tasks import is_active


class Ours:
    def __init__(self, task, seed, sampler, trials=100, **search):
        from pydantic import TypeAdapter

        from hpsearch.search.samplers.base import make_sampler
        from hpsearch.spec.dimensions import Dimension
        from hpsearch.spec.objectives import Objectives
        from hpsearch.spec.search import SearchSpec
        from hpsearch.spec.space import Space

        self.space = Space(TypeAdapter(dict[str, Dimension]).validate_python(task.space), {})
        constraints = {"cost": {"max": 1.0}} if task.cost else {}
        self.objectives = Objectives(["loss"], ["minimize"], constraints, wants_estimates=True)
        spec = SearchSpec(sampler=sampler, trials=trials, **search)
        self.sampler = make_sampler(self.space, spec, self.objectives, seed)
        self.finished, self.running, self.claims = [], {}, []
        self.estimates = sampler in ("auto", "gp")  # The others stand for plain tuners.

    def ask(self, number):
        running = list(self.running.values())
        return self.adopt(number, self.sampler.suggest(number, self.finished, running))

    def adopt(self, number, params):
        from hpsearch.spec.trial import State, Trial

        self.running[number] = Trial(number, params, State.RUNNING)
        return params

    def tell(self, number, loss, cost):
        from hpsearch.spec.trial import RECORDED, State, Trial

        state = State.FAIL if loss is None else State.COMPLETE
        details = {} if cost is None else {RECORDED: {"cost": cost}}
        params = self.running.pop(number).params
        self.finished.append(Trial(number, params, state, loss, details=details))

    def winner(self):
        """The winning trial's number. None stands for the best that was observed."""
        from hpsearch.search.samplers.gp.estimates import estimate

        found = estimate(self.space, self.objectives, self.finished) if self.estimates else None
        self.claims.append(found and {"score": found.score, "may_pay": found.more_may_pay})
        return found and found.winner.number


class Optuna:
    def __init__(self, task, seed, sampler):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore")
        excess = (lambda trial: [trial.user_attrs.get("cost", 2) - 1]) if task.cost else None
        kind = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}[sampler]
        self.study = optuna.create_study(sampler=kind(seed=seed, constraints_func=excess))
        self.space, self.running = task.space, {}

    def ask(self, number):
        trial = self.running[number] = self.study.ask()
        for name, each in self.space.items():
            if "values" in each:
                trial.suggest_categorical(name, each["values"])
            elif is_active(each, trial.params):
                suggest = trial.suggest_int if each["type"] == "int" else trial.suggest_float
                suggest(name, each["low"], each["high"], log="scale" in each)
        return trial.params

    def tell(self, number, loss, cost):
        from optuna.trial import TrialState

        trial = self.running.pop(number)
        if cost is not None:
            trial.set_user_attr("cost", cost)
        self.study.tell(trial, loss, state=TrialState.FAIL if loss is None else None)

    def winner(self):
        return None


class Ax:
    """Ax's client with its defaults. It is given every parameter, and the inactive are dropped."""

    def __init__(self, task, seed):
        from ax.api.client import Client
        from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig

        logging.disable(logging.WARNING)
        warnings.simplefilter("ignore")
        parameters = [
            ChoiceParameterConfig(name, each["values"], type(each["values"][0]).__name__)
            if "values" in each
            else RangeParameterConfig(
                name, (each["low"], each["high"]), each["type"], scaling=each.get("scale")
            )
            for name, each in task.space.items()
        ]
        self.client = Client(random_seed=seed)
        self.client.configure_experiment(parameters)
        self.client.configure_optimization("-loss", ["cost <= 1"] if task.cost else None)
        self.client.configure_generation_strategy(initialization_random_seed=seed)
        self.space, self.is_noisy = task.space, bool(task.noise)

    def ask(self, number):
        drawn = self.client.get_next_trials(1)[number]
        return {name: each for name, each in drawn.items() if is_active(self.space[name], drawn)}

    def tell(self, number, loss, cost):
        if loss is None:
            self.client.mark_trial_failed(number)
        else:
            self.client.complete_trial(number, {"loss": loss} | ({"cost": cost} if cost else {}))

    def winner(self):
        # Ax does not tell a rugged task from a noisy one, so it is told.
        return self.client.get_best_parameterization()[2] if self.is_noisy else None


def make_tuner(name, task, seed):
    if name.startswith("optuna-"):
        return Optuna(task, seed, name.removeprefix("optuna-"))
    return Ax(task, seed) if name == "ax" else Ours(task, seed, name)
