"""A study's results as text: the leaderboard, the scores, the findings and the next commands."""

import json
import textwrap
from collections.abc import Sequence
from statistics import fmean

from hpsearch.report import families
from hpsearch.report.front import constraints_text, front_rows, front_text, value_rows
from hpsearch.report.text import aligned, command_line, counted
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.summary import NO_TRIAL, Decision, Finalist, Interval, Summary, front_of
from hpsearch.spec.dimensions import show, show_setting
from hpsearch.spec.trial import HISTORY, Trial, count_states
from hpsearch.utils import run_files as files
from hpsearch.utils.terminal import printable

LEADERS = 10
_MOST_SETTINGS_ACROSS, _LEADERS_ACROSS = 8, 4
"""The most settings as columns. With more, the leaderboard has a row for each."""
_MOST_OF_A_FRONT = 30
_COLUMNS, _LEAKS = 5, 4
_WIDTH = 100
_LARGE_LOSS = 0.02
_STATE_WORDS = {"FAIL": "failed", "WAITING": "interrupted", HISTORY: "from history"}


def outcome_text(summary: Summary, trials: Sequence[Trial], folder: RunFolder | None) -> str:
    is_concluded = summary.rests_on(trials)
    winner = summary.best.number if summary.best and is_concluded else None
    blocks = [_leaderboard(summary, trials, winner), _front(summary, trials, winner)]
    if is_concluded:
        blocks += [
            _scores(summary),
            _families(summary),
            _decision(summary),
            textwrap.wrap(" ".join(interval_notes(summary)), _WIDTH),
            _columns(summary),
            _bullets("To end on time:", summary.cuts),
            _bullets("Findings:", [f"{each.evidence} {each.advice}" for each in summary.findings]),
            _next_commands(summary, folder) if folder else [],
        ]
    return printable("\n\n".join("\n".join(block) for block in blocks if block))


def outcome_json(summary: Summary, trials: Sequence[Trial]) -> str:
    """The summary, brought up to date with the trials, and a leaderboard."""
    leaders = [
        {"number": trial.number, "params": trial.params, "value": trial.value}
        for trial in summary.ranked(trials)[:LEADERS]
    ]
    shown = json.loads(summary.model_dump_json())
    shown |= {"trials": count_states(trials), "leaderboard": leaders}
    shown |= {"front": [each.model_dump() for each in front_of(summary.objectives, trials)]}
    if not summary.rests_on(trials):
        shown |= {"best": leaders[0] if leaders else None, "test": None}
        shown |= {
            "findings": [],
            "finalists": [],
            "columns": [],
            "columns_note": "",
            "decision": None,
            "leaks": None,
            "families": [],
            "more_trials": None,
        }
    return json.dumps(shown, indent=2)


def trial_counts(trials: Sequence[Trial]) -> str:
    counts = count_states(trials).items()
    states = [f"{n:,} {_STATE_WORDS.get(state, state.lower())}" for state, n in counts if n]
    return f"{counted(len(trials), 'trial')} ({', '.join(states) or 'none yet'})"


def interval_text(interval: Interval) -> str:
    return f"{show(interval.value)} (95% interval {show(interval.low)} to {show(interval.high)})"


def verdict_text(summary: Summary) -> str:
    return summary.verdict.text if summary.verdict else ""


def leak_text(summary: Summary) -> str:
    """The suspicions, and what to do about them. The line that drops the columns follows it."""
    if (leaks := summary.leaks) is None:
        return ""
    found = [each.text for each in leaks.suspected[:_LEAKS]]
    if (more := len(leaks.suspected) - _LEAKS) > 0:
        found.append(f"{files.SUMMARY} lists {more:,} more.")
    it, advice = "this column is", "If not, start a new run with this line under `data`:"
    if len(leaks.columns) > 1:
        it = "these columns are"
        advice = "If not, drop the unknown ones in a new run. This line under `data` drops all:"
    doubt = f"The model's score holds only if {it} known at the time of prediction."
    return " ".join(["Suspected leak:", *found, leaks.note, doubt, *[advice] * bool(leaks.drop)])


def positive_text(summary: Summary) -> str:
    positive = summary.data.positive if summary.data else None
    return "" if positive is None else f"The positive class is {str(positive)!r}."


def interval_notes(summary: Summary) -> list[str]:
    """The prediction intervals' coverage, and what weakens them."""
    if summary.test is None or summary.test.coverage is None:
        return summary.interval_caveats
    covers = f"The 90% prediction interval covers {summary.test.coverage:.1%} of the test rows."
    return [covers, *summary.interval_caveats]


def score_rows(summary: Summary) -> list[tuple[str, Interval]]:
    """The test scores and the gains, by name."""
    test, verdict = summary.test, summary.verdict
    rows: dict[str, Interval | None] = {_rerun_name(each): each.mean for each in summary.reruns}
    if (leaks := summary.leaks) and leaks.without:
        own = "tuned" if summary.best else "the model"
        rows |= {own: leaks.score, "without the suspected leak": leaks.without}
    if test:
        rows |= {
            "tuned" if summary.best else "the model": test,
            "the blend": test.blend,
            "winner alone": test.winner,
            "untuned": test.untuned,
            "constant": test.constant,
        }
    if verdict:
        is_blend = summary.model is not None and summary.model.kind != "best"
        step = "from blending" if is_blend else "from refitting"
        step = "over the winner" if test and test.blend else step
        rows |= {"gain from tuning": verdict.tuning, f"gain {step}": verdict.blending}
    return [(name, interval) for name, interval in rows.items() if interval is not None]


def _rerun_name(finalist: Finalist) -> str:
    failed = finalist.values.count(None)
    name = f"trial {finalist.number}, mean of {len(finalist.values) - failed} seeds"
    return name + f" ({failed} failed)" * bool(failed)


def choice_text(summary: Summary) -> str:
    """How the winner was chosen, and what the model is."""
    if summary.best is None:
        return "No trial ended in time."
    if summary.model and summary.model.is_refit:
        taken = "settings are" if len(summary.model.blend) == 1 else "settings and the blend are"
        text = f"There was no search: the {taken} an earlier run's."
        return f"{text} {_saved_text(summary)}".strip()
    if summary.concluded and summary.concluded.winner is not None:
        asked = f"Trial {summary.best.number} is the winner, as the study asks."
        return f"{asked} {_saved_text(summary)}".strip()
    text = "The search stopped at its target. " if summary.stopped_by == "target" else ""
    text += f"Trial {summary.best.number} wins"
    if len(summary.finalists) > 1 or summary.reruns:
        values = [each for each in summary.finalists[0].values if each is not None]
        score = f", with {show(fmean(values))}" if values else ""
        count = len(summary.finalists)
        among = f" among {count} finalists" if count > 1 else " as the only finalist, and was"
        text += f"{among} run again on fresh seeds{score}"
    if summary.reruns:
        text += f". Its score in the search was {show(summary.best.value)}."
    elif estimate := summary.best.estimate:
        text += f". Scores are noisy, and its true score is estimated at {interval_text(estimate)}."
    else:
        text += f". Its score in the search, {show(summary.best.value)}, is optimistic."
    if summary.model and summary.model.kind == "ensemble" and summary.model.members:
        text += f" {_blend_text(summary.model.members)}"
    return " ".join(filter(None, [text, _saved_text(summary), _more_trials_text(summary)]))


def _more_trials_text(summary: Summary) -> str:
    if (more := summary.more_trials) is None:
        return ""
    if more.may_pay:
        return "More trials may pay: the search has not settled."
    return "More trials are unlikely to pay: the last ones gained little, and little room is left."


def _saved_text(summary: Summary) -> str:
    text = _compact_text(summary)
    if summary.model and summary.model.learnt_test_rows:
        text += (
            " The test score is that of a model that never saw the test rows. The saved model is "
            "trained in the same way, on those rows too."
        )
    return text.strip()


def _compact_text(summary: Summary) -> str:
    model, test = summary.model, summary.test
    if model is None or not model.layers:
        return ""
    text = (
        f"The model is one network of {' × '.join(map(str, model.layers))} units, in "
        f"{(model.size or 0) / 1e6:.2g} MB, distilled from the blend."
    )
    if test is None or test.blend is None:
        return text
    gain = test.blend.gain
    loss = Interval(value=-gain.value, low=-gain.high, high=-gain.low)
    text += f" On the test rows it loses {interval_text(loss)} to the blend."
    if loss.low > 0 and loss.value > _LARGE_LOSS * abs(test.blend.value):
        text += " That is a clear loss: if size allows, use `final: ensemble`, which exports too."
    return text


def _blend_text(weights: dict[int, float]) -> str:
    trials = len(weights.keys() - {NO_TRIAL})
    if not trials:
        return "The model holds no trial: it is a blend of small tanh networks, which did better."
    text = f"The model is a blend from {counted(trials, 'trial')}"
    if NO_TRIAL in weights:
        text += f", and {weights[NO_TRIAL]:.0%} of it is small tanh networks"
    return f"{text}."


def _leaderboard(summary: Summary, trials: Sequence[Trial], winner: int | None) -> list[str]:
    heading = f"{summary.name}: {trial_counts(trials)}"
    objectives = summary.objectives
    ranked = enumerate(summary.ranked(trials))
    leaders = [trial for place, trial in ranked if place < LEADERS or trial.number == winner]
    names = list(dict.fromkeys(name for trial in leaders for name in trial.params))
    rows = [
        [
            f"{trial.number}{' *' if trial.number == winner else ''}",
            *cells,
            *(show_setting(trial.params[name]) if name in trial.params else "" for name in names),
        ]
        for trial, cells in zip(leaders, value_rows(objectives, leaders), strict=True)
    ]
    cells = [["trial", *objectives.names, *names], *rows]
    if any(sources := [trial.source for trial in leaders]):
        cells = [[*row, each] for row, each in zip(cells, ["source", *sources], strict=True)]
    table = aligned(cells) if rows else []
    if len(names) > _MOST_SETTINGS_ACROSS:
        table = aligned(list(zip(*cells[: 1 + _LEADERS_ACROSS], strict=True)))
    limits = textwrap.wrap(constraints_text(objectives, trials), _WIDTH)
    return [heading, *filter(None, [positive_text(summary)]), *table, *limits]


def _front(summary: Summary, trials: Sequence[Trial], winner: int | None) -> list[str]:
    if not (rows := front_rows(summary.objectives, trials, winner)):
        return []
    shown, more = rows[: 1 + _MOST_OF_A_FRONT], len(rows) - 1 - _MOST_OF_A_FRONT
    ending = [f"  and {more:,} more, in {files.SUMMARY}"] if more > 0 else []
    advice = ["To save another as the model, run again with --winner TRIAL."] * bool(summary.model)
    return [f"The front. {front_text(summary.objectives)}", *aligned(shown), *ending, *advice]


def _scores(summary: Summary) -> list[str]:
    lines = textwrap.wrap(choice_text(summary), _WIDTH)
    rows = [[name, interval_text(interval)] for name, interval in score_rows(summary)]
    if summary.test:
        groups = f" in {counted(summary.test.groups, 'group')}" if summary.test.groups else ""
        heading = f"Test {summary.metric}, on {summary.test.rows:,} rows{groups}:"
        lines += ["", heading, *aligned(rows)]
    elif rows:
        lines += [
            "",
            f"{'On fresh seeds,' if summary.reruns else 'Validation'} {summary.metric}:",
            *aligned(rows),
        ]
    if summary.leaks:
        drop = [f"  {summary.leaks.drop}"] if summary.leaks.drop else []
        lines += [*textwrap.wrap(leak_text(summary), _WIDTH), *drop]
    lines += textwrap.wrap(verdict_text(summary), _WIDTH)
    if summary.best and summary.best.folder:
        lines.append(f"The winner's files are in {summary.best.folder}")
    if summary.best and summary.best.repeat:
        how = "To repeat it, in the study's folder (first copy files named by a setting or seed):"
        lines += ["", how, *(f"  {line}" for line in summary.best.repeat)]
    return lines


def _families(summary: Summary) -> list[str]:
    rows, text = families.table(summary), textwrap.wrap(families.text(summary), _WIDTH)
    return ["The model families:", *aligned(rows), *text] if rows else []


def _decision(summary: Summary) -> list[str]:
    lines, rows = textwrap.wrap(decision_text(summary), _WIDTH), cost_rows(summary.decision)
    return [*lines, "Cost of the test rows:", *aligned(rows)] if rows else lines


def _columns(summary: Summary) -> list[str]:
    note = textwrap.wrap(summary.columns_note, _WIDTH)
    rows = [
        [each.name, interval_text(Interval(value=each.importance, low=each.low, high=each.high))]
        for each in summary.columns
        if each.low > 0
    ]
    if not rows:
        return ["No one column clearly matters.", *note] if summary.columns else note
    heading = f"Columns that matter most, by how much shuffling each one worsens {summary.metric}:"
    return [heading, *aligned(rows[:_COLUMNS]), *note]


def _bullets(heading: str, items: Sequence[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, initial_indent="  - ", subsequent_indent="    ")
    return [heading, *(line for item in items for line in wrapper.wrap(item))] if items else []


def _next_commands(summary: Summary, folder: RunFolder) -> list[str]:
    commands: list[list[object]] = [["dashboard", folder.path]]
    if summary.model:
        trust = [part for name in summary.model.trust for part in ("--trust", name)]
        new = "NEW_PICTURES/" if summary.data and summary.data.pictures else "NEW.csv"
        commands.insert(0, ["predict", folder.path, new, *trust])
    if summary.has_next:
        commands.append(["run", folder / files.NEXT])
    lines = [f"  {command_line(['hpsearch', *each])}" for each in commands]
    return [f"The report is {folder / files.REPORT}. Next:", *lines]


def decision_text(summary: Summary) -> str:
    if (decision := summary.decision) is None or summary.data is None:
        return ""
    aim = "the least cost" if decision.chosen_for == "cost" else f"the best {decision.chosen_for}"
    source = f"chosen on validation rows for {aim}" if decision.chosen_for else "as given"
    text = (
        f"The model predicts {str(summary.data.positive)!r} from a {decision.scale} of "
        f"{show(decision.threshold)}, a threshold {source}."
    )
    if counts := decision.confusion:
        found, strays = counts["true_positive"], counts["false_positive"]
        text += (
            f" On the test rows it finds {_amount(found)} of "
            f"{_amount(found + counts['false_negative'])}, with {_amount(strays)} false "
            f"alarm{'' if strays == 1 else 's'}{'' if isinstance(found, int) else ', by weight'}."
        )
    return text


def cost_rows(decision: Decision | None) -> list[tuple[str, str]]:
    """The test rows' cost, beside those of always and never predicting the positive class."""
    if decision is None:
        return []
    costs = {"model": decision.cost, "always": decision.always, "never": decision.never}
    return [(name, _amount(cost)) for name, cost in costs.items() if cost is not None]


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 or value == int(value) else show(value)
