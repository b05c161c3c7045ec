"""Several model families in one study. Each is prepared as if alone, on the same task."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, permutations, zip_longest
from typing import Any

from hpsearch.model.column_settings import monotone_among
from hpsearch.objectives.kinds import kind_of
from hpsearch.objectives.study import ObjectiveKind, RunContext
from hpsearch.objectives.supervised.family import ModelFamily
from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.objectives.supervised.task import Abilities, SupervisedTask, load_task
from hpsearch.objectives.supervised.trainer import Trainer
from hpsearch.search.job import Evaluation, Job
from hpsearch.search.storage.identity import SOURCES, TYPE_SENSITIVE, Identity
from hpsearch.spec.families import FAMILY, FamilySpace, flattened, is_class, own, qualified
from hpsearch.spec.space import Params
from hpsearch.spec.study import StudySpec
from hpsearch.utils.errors import InputError

_NUMERIC = "preprocess.numeric"
_OF_THE_TASK = ("data", "validation", "preprocess", "metric", "direction", "constraints", "refit")


@dataclass(frozen=True)
class Trainers:
    """The objective that hands each job to its family's trainer."""

    by_family: Mapping[str, Trainer]

    def warm_up(self) -> None:
        for trainer in self.by_family.values():
            trainer.warm_up()

    def evaluate(self, job: Job) -> Evaluation:
        if (family := job.family) is None:  # It is the search's own, with a trial's settings.
            family = job.params[FAMILY]
            job = replace(job, params=own(family, job.params))
        return self.by_family[family].evaluate(job)


class SeveralFamilies(ObjectiveKind):
    def __init__(self, spec: StudySpec, context: RunContext) -> None:
        super().__init__(spec, context)
        self._families: dict[str, ModelFamily] = {}
        for name in spec.families:
            with _blaming(name, spec):
                family = kind_of(alone := spec.of_family(name))(alone, _context_of(name, context))
            assert isinstance(family, ModelFamily)
            self._families[name] = family

    def prepare(self) -> SupervisedStudy:
        families = list(self._families.values())
        task = load_task(self._with_task(), _common([f.abilities for f in families]), self.context)
        final = self.spec.final or ("best" if task.minds_size else "ensemble")
        shared = {key: getattr(task.spec, key) for key in _OF_THE_TASK} | {"final": final}
        parts = {}
        for name, family in self._families.items():
            with _blaming(name, self.spec):
                spec = family.spec.model_copy(update=shared)
                part = family.prepare_on(replace(task, spec=spec))
                part.space.check_start(part.spec.search.start)
            parts[name] = replace(part, family=name)
        if final != "none":
            _check_monotone(task, parts)
        return self._joined(task, parts)

    def is_compiled(self) -> bool:
        return all(each.is_compiled() for each in self._families.values())

    def compile(self, notify: Callable[[], None]) -> None:
        for each in self._families.values():
            each.compile(notify)

    def load_for_models(self) -> None:
        for each in self._families.values():
            each.load_for_models()

    def _with_task(self) -> StudySpec:
        """A class may be only a classifier, or only a regressor."""
        specs = {name: each.spec for name, each in self._families.items()}
        tasks = {s.data.task: name for name, s in specs.items() if s.data and s.data.task}
        if len(tasks) > 1:
            said = ", and ".join(f"{name} is for {task}" for task, name in tasks.items())
            raise InputError(f"{said}. Change one of them.", "estimator")
        data = specs[next(iter(tasks.values()))].data if tasks else self.spec.data
        return self.spec.model_copy(update={"data": data})

    def _joined(self, task: SupervisedTask, parts: dict[str, SupervisedStudy]) -> SupervisedStudy:
        first = next(iter(parts.values()))
        space = FamilySpace({name: part.space for name, part in parts.items()})
        search = {"start": _starts(self.spec, parts), "pruner": self.spec.search.pruner}
        filled = {
            "model": flattened({name: part.spec.model for name, part in parts.items()}),
            "space": space.dimensions,
            "search": first.spec.search.model_copy(update=search),
            "final": first.spec.final,
        }
        return replace(
            first,
            spec=task.spec.model_copy(update=filled),
            kind=self,
            space=space,
            evaluator=Trainers({name: part.trainer for name, part in parts.items()}),
            steps=None,
            resumes=False,  # One ladder cannot rank epochs beside rounds, so `asha` only stops.
            identity=_identity(parts),
            warnings=_said({name: part.warnings for name, part in parts.items()}),
            cuts=_said({name: part.cuts for name, part in parts.items()}),
            model_defaults=flattened({name: part.model_defaults for name, part in parts.items()}),
            encode_seconds=sum(part.encode_seconds for part in parts.values()),
            parts=parts,
            family=None,
        )


@contextmanager
def _blaming(name: str, spec: StudySpec) -> Iterator[None]:
    """Give a family's error the key that it has in this study's file."""
    try:
        yield
    except InputError as error:
        key = re.sub(r"^(model|space|require)\b", lambda m: f"{m[0]}.{name}", error.key or "")
        if start := re.match(r"search\.start\.(\d+)(.*)", key):
            places = [at for at, each in enumerate(spec.search.start) if each[FAMILY] == name]
            key = f"search.start.{places[int(start[1])]}{start[2]}"
        raise InputError(str(error), key or None) from None


def _context_of(name: str, context: RunContext) -> RunContext:
    """With the record that a run of this family alone would have left."""
    record = context.resolved
    if record is None or _NUMERIC not in record.settings:
        return context
    settings = record.settings | {_NUMERIC: record.encodings.get(name)}
    return replace(context, resolved=record.model_copy(update={"settings": settings}))


def _check_monotone(task: SupervisedTask, parts: Mapping[str, SupervisedStudy]) -> None:
    """Any family may be in the model, which so keeps only to the constraints that all have."""
    keys, signs = {}, {}
    is_first_positive = task.metric.outputs.has_two_classes and task.metric.positive == 0
    for name, part in parts.items():
        keys[name] = key = monotone_among(part.trainer.fixed)
        turn = -1 if is_first_positive and is_class(name) else 1
        given = part.trainer.fixed[key] if key else {}
        signs[name] = {(column, turn * sign) for column, sign in given.items() if sign}
    for name, other in permutations(parts, 2):
        if lost := signs[name] - signs[other]:
            is_turned = is_first_positive and is_class(name) != is_class(other)
            raise InputError(
                f"the model would not keep to this, as {other} does not for {min(lost)[0]!r}. "
                "Constrain each family alike, leave one out, or compare them with `final: none`."
                + " For a class path, 1 raises the class that sorts last."
                * is_turned,
                f"model.{name}.{keys[name]}",
            )


def _common(each: Sequence[Abilities]) -> Abilities:
    """What every one of the families can do."""
    found: dict[str, Any] = {}
    for name, first in vars(each[0]).items():
        values = [getattr(abilities, name) for abilities in each]
        is_flag = isinstance(first, bool)
        found[name] = all(values) if is_flag else [x for x in first if all(x in v for v in values)]
    return Abilities(**found)


def _starts(written: StudySpec, parts: Mapping[str, SupervisedStudy]) -> list[Params]:
    """The study's own in their order, and then the families' by turns."""
    queues = {
        name: iter([qualified(name, each) for each in part.spec.search.start])
        for name, part in parts.items()
    }
    asked = [next(queues[each[FAMILY]], each) for each in written.search.start]
    return [*asked, *filter(None, chain(*zip_longest(*queues.values())))]


def _identity(parts: Mapping[str, SupervisedStudy]) -> Identity:
    """It leaves out the families' order, which changes no score."""
    identity: Identity = {}
    sources, sensitive = Identity(), list[str]()
    for name, part in parts.items():

        def keyed(key: str, name: str = name) -> str:
            return f"model.{name}{key.removeprefix('model')}" if key.startswith("model.") else key

        identity |= {keyed(key): each for key, each in part.identity.items()}
        sources |= part.identity.get(SOURCES, {})
        sensitive += map(keyed, part.identity.get(TYPE_SENSITIVE, ()))
    return identity | {
        "estimator": sorted(parts),
        _NUMERIC: {name: part.identity[_NUMERIC] for name, part in parts.items()},
        SOURCES: sources,
        TYPE_SENSITIVE: sensitive,
    }


def _said(by_family: Mapping[str, Sequence[str]]) -> list[str]:
    """Each text once. One that does not hold for all has its family in front."""
    texts = (
        text if all(text in each for each in by_family.values()) else f"{name}: {text}"
        for name, theirs in by_family.items()
        for text in theirs
    )
    return list(dict.fromkeys(texts))
