"""The threshold and what it does, as text and as charts."""

from hpsearch.report.plots import Plot, Series
from hpsearch.results.summary import Decision, Diagnostics, Summary
from hpsearch.spec.dimensions import show

_ROLES = {"validation": "training", "test": "winner"}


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


def decision_plots(decision: Decision | None, known: Diagnostics) -> list[Plot]:
    if decision is None or not known.by_threshold:
        return []
    names = {"cost": "cost a row", None: "error rate"}
    measure = names.get(decision.chosen_for, str(decision.chosen_for))
    xs, ys = zip(*(point for curve in known.by_threshold.values() for point in curve), strict=True)
    place = min(max(decision.threshold, min(xs)), max(xs))
    series = [Series(_ROLES[name], curve, True) for name, curve in known.by_threshold.items()]
    series.append(Series("guide", [(place, min(ys)), (place, max(ys))], True))
    legend = {_ROLES[name]: f"{name} rows" for name in known.by_threshold} | {"guide": "threshold"}
    plots = [Plot("At each threshold", f"threshold ({decision.scale})", measure, series, legend)]
    if points := known.calibration:
        top = max(map(max, points))
        ideal = Series("guide", [(0, 0), (top, top)], True)
        series = [ideal, Series("training", points, True), Series("training", points)]
        title, legend = f"Calibration on {known.shown_rows} rows", {"guide": "ideal"}
        plots.append(Plot(title, "predicted probability", "share positive", series, legend))
    return plots


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 or value == int(value) else show(value)
