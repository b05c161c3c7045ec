"""The records in summary.json and diagnostics.json. Their fields are a stored format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict

from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import BlendEntry, State, Trial, numbers_set_aside

if TYPE_CHECKING:
    from hpsearch.data.dataset import Dataset

FORMAT = 3
NO_TRIAL = -1


class Record(BaseModel):
    """A record whose fields can be read as attributes or, as in the file, by key."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")

    def __getitem__(self, name: str) -> Any:
        return dict(self)[name]


class DataSummary(Record):
    rows: int
    numeric: list[str]
    categorical: list[str]
    task: str
    left_out: dict[str, str]
    text: list[str] = []
    positive: Any = None
    """The positive class, where there are two."""
    split: str | None = None
    """What was inferred about the split, and why."""
    pictures: bool = False
    """Whether the rows were picture files."""

    @classmethod
    def of(cls, dataset: "Dataset") -> Self:
        return cls(
            rows=dataset.rows,
            numeric=dataset.schema.numeric,
            categorical=dataset.schema.categorical,
            task=dataset.target.task,
            left_out=dataset.left_out,
            text=dataset.schema.text,
            positive=dataset.target.positive_label,
            split=dataset.resolved.inferred.line,
            pictures=dataset.schema.picture_column is not None,
        )


class Interval(Record):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


class Best(Record):
    number: int
    family: str | None = None
    """Its model family, if the study has several."""
    params: dict[str, Any]
    encoding: dict[str, Any] = {}
    """The other settings. They stand apart so that `params` suit the model's constructor."""
    value: float
    """The trial's score in the search. It is optimistic, since it was picked for being good."""
    estimate: Interval | None = None
    """Its true score, by its runs on fresh seeds or, under noise, by a model of all the trials."""
    folder: str | None = None
    """Where a program's or a function's trial left its log and its files."""
    repeat: list[str] = []
    """The lines for a shell that repeat a program's trial."""
    command: list[str] | None = None
    """The same as arguments, if it needs no shell."""


class FrontTrial(Record):
    """A trial that meets the constraints, and that no other dominates."""

    number: int
    params: dict[str, Any]
    values: list[float]
    """The scores, in the order of the study's metrics."""


class Baseline(Interval):
    gain: Interval
    """How much better the tuned model is on the same rows."""


class TestScore(Interval):
    rows: int
    groups: int | None = None
    """How many groups they are of, if the split is by group."""
    constant: Baseline
    untuned: Baseline | None
    winner: Baseline | None = None
    """The winner's settings, trained as the untuned ones are."""
    blend: Baseline | None = None
    """The blend that a compact model was distilled from."""
    looks: int
    """How many of this study's models have been scored on the test rows."""
    coverage: float | None = None
    """The share of them that lie inside the 90% prediction interval."""


class FamilyResult(Record):
    """What one of a study's several model families came to."""

    name: str
    trials: int
    seconds: float
    """The time that its trials took."""
    best: int | None
    """Its best trial, whose score in the search is `value`."""
    value: float | None
    score: Interval | None = None
    """That trial's score on the test rows or, without any, on the validation rows."""
    behind: Interval | None = None
    """How much better the first family is on the same rows."""


class Leak(Record):
    kind: str
    """column, missing or text; of two columns, sum, difference, product or ratio."""
    columns: list[str]
    target: str
    text: str


class Leaks(Record):
    """The columns that may give the target away. The model has learnt from them."""

    suspected: list[Leak]
    columns: list[str]
    drop: str | None
    """The line under `data` that leaves them out. None if no other column would be left."""
    rows: str
    """test or validation: the rows that both scores are for."""
    score: Interval | None
    """The model's score."""
    without: Interval | None
    """The score of the winner's settings, trained again without the columns."""
    note: str
    """What `without` rests on, or why it is unknown."""


class Verdict(Record):
    kind: str
    """helped, unclear, hurt, untuned_won, constant or unjudged."""
    text: str
    tuning: Interval | None = None
    """The winner's gain over the untuned model, with the noise of both rows and seeds."""
    blending: Interval | None = None
    """The final model's gain over the winner."""


class Decision(Record):
    """A row is predicted positive from `threshold` up. Sums over test rows take their weights."""

    threshold: float
    scale: str
    """probability or margin."""
    chosen_for: str | None
    """`cost`, or a metric. None if the study gave the threshold."""
    cost: float | None = None
    """The test rows' cost. `always` and `never` are those of the two constant predictions."""
    always: float | None = None
    never: float | None = None
    confusion: dict[str, int | float] | None = None
    """true_positive, false_positive, false_negative and true_negative."""


class Finalist(Record):
    number: int
    values: list[float | None]
    """The scores on fresh seeds. None is a run that failed."""
    mean: Interval | None = None
    """Their mean, with Student's interval, for a program or a function with two or more."""


class ModelSummary(Record):
    kind: str
    """best, ensemble or compact. A compact model's `members` are those of its blend."""
    members: dict[int, float]
    """Trial number -> its weight in the blend. Networks that were no trial are under NO_TRIAL."""
    families: dict[str, float] = {}
    """Each family's weight in the blend, if the study has several."""
    trust: list[str]
    """Types in the model file that a user must name to load it."""
    size: int | None = None
    """The file's size, in bytes."""
    layers: list[int] | None = None
    """A compact model's hidden layers."""
    blend: list[BlendEntry] = []
    """The runs that `hpsearch refit` trains again. Only those that are no trial have `params`."""
    is_refit: bool = False
    """Whether the settings and the blend are those of another run."""
    learnt_test_rows: bool = False
    """Whether it has. The test score is then that of the same blend trained without them."""


class ColumnImportance(Record):
    name: str
    importance: float
    """How much worse the metric is with the column shuffled. Its 95% interval follows."""
    low: float
    high: float


class ColumnEffect(Record):
    """The mean of an output, had every row each of `values` in a column."""

    name: str
    kind: str
    output: str
    values: list[float] | list[str]
    means: list[float]


class MoreTrials(Record):
    may_pay: bool
    room: float
    """How much better than the winner a setting could be, by a model of the trials."""


class Finding(Record):
    kind: str
    evidence: str
    advice: str


class CacheKey(Record):
    """What a study's results were made from. While it is the same, they stand."""

    trials: int
    final: str
    seconds: float | None = None
    """The time limit or timeout, if it cut the plan short."""
    decision: dict[str, Any] | None = None
    """The study's `decision`, with the positive class."""
    constraints: dict[str, dict[str, float]] = {}
    winner: int | None = None
    """The trial that the study picked itself."""
    set_aside: list[int] = []
    """The trials that had no part in the results."""
    refit: str = "train"
    seeds: int | None = None

    @property
    def model_settings(self) -> tuple[Any, ...]:
        """The settings that may change the model without any new trial."""
        return self.final, self.decision, self.constraints, self.winner, self.refit, self.seeds


class Summary(Record):
    format: int = FORMAT
    name: str
    metric: str
    direction: str
    later_metrics: dict[str, str] = {}
    """The metrics after the first, each with its direction."""
    constraints: dict[str, dict[str, float]] = {}
    data: DataSummary | None
    trials: dict[str, int]
    best: Best | None = None
    front: list[FrontTrial] = []
    """The Pareto front, with several metrics. The best by the first comes first."""
    test: TestScore | None = None
    looks: int = 0
    """The count in `test`, which outlasts a run that makes no model."""
    verdict: Verdict | None = None
    leaks: Leaks | None = None
    families: list[FamilyResult] = []
    """The comparison of several model families, the best in the search first."""
    finalists: list[Finalist] = []
    model: ModelSummary | None = None
    decision: Decision | None = None
    interval_caveats: list[str] = []
    """What weakens the model's prediction intervals."""
    columns: list[ColumnImportance] = []
    """The most important first."""
    columns_note: str = ""
    """What `columns` rests on, or why it is empty."""
    findings: list[Finding] = []
    more_trials: MoreTrials | None = None
    cuts: list[str] = []
    """What was given up to end on time."""
    stopped_by: str | None = None
    """Why the last search stopped: budget, timeout, patience, target or exhausted."""
    has_next: bool = False
    """Whether the findings called for next.yaml."""
    warnings: list[str] = []
    versions: dict[str, str] = {}
    concluded: CacheKey | None = None

    @property
    def objectives(self) -> Objectives:
        metrics = [self.metric, *self.later_metrics]
        return Objectives(metrics, [self.direction, *self.later_metrics.values()], self.constraints)

    @property
    def has_scores(self) -> bool:
        return bool(self.trials.get(State.COMPLETE) or self.trials.get(State.PRUNED))

    @property
    def reruns(self) -> list[Finalist]:
        """The finalists of `search.seeds`, the winner first."""
        return [] if self.data else self.finalists

    def ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        """The complete trials, best first. Means on fresh seeds outrank scores in the search."""
        places = {each.number: at for at, each in enumerate(self.reruns)}
        ranked = self.objectives.ranked(trials)
        if places and self.rests_on(trials):
            ranked.sort(key=lambda trial: places.get(trial.number, len(places)))
        return ranked

    def rests_on(self, trials: Sequence[Trial]) -> bool:
        """Whether `best`, `test`, `model` and `findings` take all of these into account."""
        finished = sum(trial.is_finished for trial in trials)
        key = self.concluded
        now = finished, self.constraints, numbers_set_aside(trials)
        return key is not None and (key.trials, key.constraints, key.set_aside) == now

    def is_outdated(self, trials: Sequence[Trial]) -> bool:
        """Whether the winner or a member of the model has been set aside."""
        used = set(self.model.members if self.model else ())
        used.update([self.best.number] if self.best else ())
        return not used.isdisjoint(numbers_set_aside(trials))

    def without_conclusions(self) -> Self:
        kept = ("name", "metric", "direction", "later_metrics", "data", "trials", "looks")
        return type(self)(**{key: self[key] for key in kept})


class Diagnostics(Record):
    """Evidence about the winner, for the findings and the report."""

    validation: float | None = None
    """The winner's score, on fresh seeds where it was run again."""
    training: float | None = None
    chance: float | None = None
    validation_rows: int | None = None
    untuned: float | None = None
    trace: list[tuple[float, float]] = []
    """Each epoch's training and validation scores, in the first fold."""
    by_rows: list[tuple[int, float]] = []
    """The validation score for each number of training rows."""
    roomier: tuple[dict[str, Any], float] | None = None
    """Settings that give the winner more capacity, and their validation score."""
    same_period: tuple[float, float] | None = None
    """The scores on learnt rows and on unseen rows from among them, if rows are ordered in time."""
    classes: list[str] = []
    confusion: list[list[int]] = []
    residuals: list[tuple[float, float]] = []
    """Predictions of the first numeric target, each with the truth less the prediction."""
    shown_rows: str = "test"
    column_effects: list[ColumnEffect] = []
    by_threshold: dict[str, list[tuple[float, float]]] = {}
    """Thresholds, each with a row's cost or the metric, for the validation and test rows."""
    calibration: list[tuple[float, float]] = []
    """Mean probabilities of the positive class, each with its true share of those rows."""


def front_of(objectives: Objectives, trials: Sequence[Trial]) -> list[FrontTrial]:
    return [
        FrontTrial(
            number=trial.number,
            params=trial.params,
            values=[objectives.values(trial)[name] for name in objectives.metrics],
        )
        for trial in (objectives.front(trials) if objectives.has_several_metrics else ())
    ]
