"""report.html: one file that opens offline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template

from hpsearch.objectives.kinds import kind_of
from hpsearch.report import drawing, families, outcome
from hpsearch.report.front import constraints_text, front_plots, front_text
from hpsearch.report.plots import (
    Plot,
    SearchPlots,
    decision_plots,
    effect_plot,
    importance_bars,
    level_bars,
    winner_plots,
)
from hpsearch.report.text import command_line
from hpsearch.results.advice.importance import ParameterImportance, hyperparameter_importance
from hpsearch.results.summary import Diagnostics, Summary
from hpsearch.results.trial_table import recorded_names
from hpsearch.spec.dimensions import digits_for, is_number, show
from hpsearch.spec.families import FAMILY, own_trials
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import State, Trial, in_play
from hpsearch.spec.writing import yaml_text
from hpsearch.utils.run_files import STUDY

_MOST_PARAMETER_CHARTS = 12


def report_html(
    spec: StudySpec,
    summary: Summary,
    trials: Sequence[Trial],
    known: Diagnostics,
    folder: Path,
    found: dict[str, ParameterImportance] | None = None,
) -> str:
    """The report. `found` is the hyperparameter importance, if it has been worked out."""
    is_concluded = summary.rests_on(trials)
    objectives = summary.objectives
    leader = next(iter(objectives.ranked(trials)), None)
    winner = trials[summary.best.number] if summary.best and is_concluded else leader
    counts, trials = outcome.trial_counts(trials), in_play(trials)
    known = known if is_concluded else Diagnostics()
    # Curves and parameters are the winner's family's, since others' do not compare with them.
    family = winner.params.get(FAMILY) if winner and len(spec.families) > 1 else None
    alone, theirs = spec.of_family(family), own_trials(family, trials)
    step, symbols = kind_of(alone).step, kind_of(alone).symbols
    space = alone.space or {}
    titles = {name: f"{name} ({symbols[name]})" if name in symbols else name for name in space}
    found = hyperparameter_importance(space, theirs, summary.direction) if found is None else found
    by_importance = sorted(space, key=lambda name: -found[name].share if found else 0)
    number = winner.number if winner else None
    plots = SearchPlots(theirs, number, objectives, step)
    charted = by_importance[:_MOST_PARAMETER_CHARTS]
    own = winner_plots(known, winner.curve, summary.metric, step) if winner else []
    again = ["hpsearch", "run", folder / STUDY, "--out", f"{folder.resolve().name}-again"]
    return template().render(
        summary=summary,
        is_concluded=is_concluded,
        choice=outcome.choice_text(summary) if is_concluded else "",
        verdict=outcome.verdict_text(summary) if is_concluded else "",
        scores=outcome.score_rows(summary) if is_concluded else [],
        leak=outcome.leak_text(summary) if is_concluded else "",
        positive=outcome.positive_text(summary),
        interval_notes=outcome.interval_notes(summary) if is_concluded else [],
        decision=outcome.decision_text(summary) if is_concluded else "",
        costs=outcome.cost_rows(summary.decision),
        decision_charts=list(map(drawing.draw, decision_plots(summary.decision, known))),
        column_bars=importance_bars(summary.columns) if is_concluded else [],
        column_effects=[
            (each, drawing.draw(effect_plot(each)), level_bars(each))
            for each in known.column_effects
        ],
        winner=winner,
        settings=own_trials(family, [winner])[0].params if winner else {},
        family=family,
        families=families.table(summary) if is_concluded else [],
        families_text=families.text(summary) if is_concluded else "",
        symbols=symbols,
        objectives=objectives,
        limits=constraints_text(objectives, trials),
        front=objectives.front(trials) if objectives.has_several_metrics else [],
        front_text=front_text(objectives),
        front_charts=_drawn(front_plots(objectives, trials, number)),
        recorded=[name for name in recorded_names(trials, objectives) if name != summary.metric],
        counts=counts,
        saved=_steps_saved(theirs, step),
        search_charts=_drawn([replace(plots, trials=trials).history(), plots.curves()]),
        importance=[(titles[name], found[name]) for name in by_importance if found],
        parameter_charts=_drawn([plots.against(n, titles[n], space[n]) for n in charted]),
        winner_charts=_drawn(own),
        known=known,
        trials=trials,
        names=list(dict.fromkeys(name for trial in trials for name in trial.params)),
        again=command_line(again),
        study=yaml_text(spec.as_mapping()),
    )


def _drawn(plots: Sequence[Plot]) -> list[drawing.Drawing]:
    return list(filter(None, map(drawing.draw, plots)))


def _steps_saved(trials: Sequence[Trial], step: str) -> str:
    lengths = [trial.last_step for trial in trials if trial.state == State.COMPLETE]
    pruned = [trial.last_step for trial in trials if trial.state == State.PRUNED]
    if not (lengths and pruned):
        return "No trial was pruned."
    usual = fmean(lengths)
    saved = sum(max(usual - each, 0) for each in pruned)
    share = saved / ((saved + sum(lengths) + sum(pruned)) or 1)
    return (
        f"Pruning saved about {saved:,.0f} {step}s, {share:.0%} of the total, if a pruned trial "
        "would have run as long as the average complete one."
    )


def template(name: str = "report.html") -> Template:
    return templates().get_template(name)


@cache
def templates(*packages: str) -> Environment:
    """Ours, and those of any other packages. Whatever they are given is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, "hpsearch.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"show": show, "digits_for": digits_for, "command_line": command_line}
    environment.tests["numeric"] = is_number
    environment.globals["frame"] = drawing
    return environment
