"""The pages that show studies, and that act on them."""

from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from hpsearch.model.file.header import early_caveat
from hpsearch.report import drawing, outcome
from hpsearch.report.events import event_line, last_events
from hpsearch.report.front import constraints_text, front_plots, value_rows
from hpsearch.report.plots import SearchPlots
from hpsearch.service.core import Service
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.service.web.list_page import add_list_page
from hpsearch.service.web.model_pages import add_model_pages, model_facts
from hpsearch.service.web.site import Site, study_url
from hpsearch.spec.source import validated
from hpsearch.spec.study import StudySpec, yaml_text
from hpsearch.utils import run_files as files
from hpsearch.utils.errors import InputError

_MOST_COMPARED = 10
_LOG_LINES = 200


def study_pages(site: Site) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    add_list_page(router, site)
    add_model_pages(router, site)
    _add_views(router, site)
    _add_actions(router, site)
    return router


def _add_views(router: APIRouter, site: Site) -> None:
    service = site.service

    @router.get("/studies/{name}")
    def study(request: Request, name: str) -> Response:
        return site.page(request, "study.html", **_facts(service, service.queue.get(name)))

    @router.get("/compare")
    def compare(request: Request, name: Annotated[list[str] | None, Query()] = None) -> Response:
        names = [service.queue.get(each).name for each in dict.fromkeys(name or ())]
        if not 2 <= len(names) <= _MOST_COMPARED:
            raise InputError(f"tick 2 to {_MOST_COMPARED} studies that are done, to compare them.")
        text = service.results.comparison(names)
        return site.page(request, "compare.html", names=names, text=text)


def _add_actions(router: APIRouter, site: Site) -> None:
    service = site.service

    @router.get("/studies/{name}/delete")
    async def confirm(request: Request, name: str) -> Response:
        return site.page(request, "delete.html", entry=service.queue.get(name))

    @router.post("/studies/{name}/{action}")
    async def act(request: Request, name: str, action: str) -> Response:
        actions = {"cancel": service.cancel, "resume": service.resume, "delete": service.delete}
        async with site.form(request):
            if action not in actions:
                raise InputError("a study can be cancelled, resumed or deleted.")
        await to_thread.run_sync(actions[action], name, site.user(request))
        return RedirectResponse("/" if action == "delete" else study_url(name), 303)


def _facts(service: Service, entry: Entry) -> dict[str, Any]:
    name, spec = entry.name, validated(StudySpec, entry.study)
    trials, run = service.trials(name), service.folder.run(name)
    summary = run.summary()
    is_concluded = summary is not None and entry.state == StudyState.DONE
    events = last_events(service.folder.events(name), _LOG_LINES).values()
    limit = spec.time_limit or spec.search.timeout
    waiting = (each for each in service.queue.entries() if each.state == StudyState.QUEUED)
    facts = {
        "entry": entry,
        "ahead": sum(each.queued < entry.queued for each in waiting),
        "limit": limit,
        "seconds_left": limit and max(limit - entry.spent, 0),
        "log": list(map(event_line, events)),
        "study": yaml_text(entry.study),
        "counts": outcome.trial_counts(trials),
        "caveat": early_caveat(run / files.MODEL),
        "summary": summary if is_concluded else None,
        "leaders": [],
        "charts": [],
    }
    facts |= model_facts(service, entry, facts["summary"])
    if summary is None:
        return facts
    objectives = summary.objectives
    leaders = objectives.ranked(trials)[: outcome.LEADERS]
    leading = leaders[0].number if leaders else None
    winner = summary.best.number if summary.best and is_concluded else leading
    history = SearchPlots(trials, winner, objectives, "step").history()
    plots = [history, *front_plots(objectives, trials, winner)]
    return facts | {
        "objectives": objectives,
        "winner": winner,
        "leaders": list(zip(leaders, value_rows(objectives, leaders), strict=True)),
        "settings": list(dict.fromkeys(each for trial in leaders for each in trial.params)),
        "limits": constraints_text(objectives, trials),
        "charts": list(filter(None, map(drawing.draw, plots))),
        "verdict": outcome.verdict_text(summary),
        "choice": outcome.choice_text(summary),
        "leak": outcome.leak_text(summary),
        "scores": outcome.score_rows(summary),
    }
