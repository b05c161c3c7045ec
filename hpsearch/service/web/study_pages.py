"""The pages that show studies, and that act on them."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from hpsearch.service.queue.budget import Budget
from hpsearch.service.watching import Watcher
from hpsearch.service.web.list_page import add_list_page
from hpsearch.service.web.model_pages import add_model_pages
from hpsearch.service.web.site import Site, study_url, text_of
from hpsearch.service.web.study_facts import study_facts
from hpsearch.service.web.trial_page import trial_facts
from hpsearch.service.web.trial_table import TableQuery
from hpsearch.spec.source import validated
from hpsearch.utils.errors import InputError, RefusedError

_MOST_COMPARED = 10


def study_pages(site: Site) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    add_list_page(router, site)
    add_model_pages(router, site)
    _add_views(router, site)
    _add_actions(router, site)
    return router


def _add_views(router: APIRouter, site: Site) -> None:
    service, watcher = site.service, Watcher(site.service)

    @router.get("/studies/{name}")
    def study(request: Request, name: str, query: Annotated[TableQuery, Query()]) -> Response:
        with watcher.look(entry := service.queue.get(name)) as watched:
            facts = study_facts(service, entry, watched, query)
            return site.page(request, "study.html", entry=entry, **facts)

    @router.get("/studies/{name}/trials/{number}")
    def trial(request: Request, name: str, number: int) -> Response:
        with watcher.look(entry := service.queue.get(name)) as watched:
            facts = trial_facts(service, entry, watched, number)
        return site.page(request, "trial.html", entry=entry, **facts)

    @router.get("/compare")
    def compare(request: Request, name: Annotated[list[str] | None, Query()] = None) -> Response:
        names = [service.queue.get(each).name for each in dict.fromkeys(name or ())]
        if not 2 <= len(names) <= _MOST_COMPARED:
            raise InputError(f"tick 2 to {_MOST_COMPARED} studies that are done, to compare them.")
        found = service.results.comparison(names)
        scores = [(each.run, each) for each in found.runs]
        return site.page(request, "compare.html", names=names, found=found, scores=scores)


def _add_actions(router: APIRouter, site: Site) -> None:
    service = site.service

    @router.get("/studies/{name}/delete")
    async def confirm(request: Request, name: str) -> Response:
        return site.page(request, "delete.html", entry=service.own(name, site.user(request)))

    @router.post("/studies/{name}/{action}")
    async def act(request: Request, name: str, action: str) -> Response:
        """A form names the study by its ID too. Sending it twice does no harm."""
        async with site.form(request) as form:
            asked = name, site.user(request), text_of(form, "id") or None
            given = {key: text_of(form, key).strip() for key in Budget.model_fields}
        if action == "cancel":
            await to_thread.run_sync(service.cancel, *asked)
        elif action == "resume":
            budget = validated(Budget, {key: each for key, each in given.items() if each})
            await to_thread.run_sync(service.resume, *asked, budget)
        elif action == "delete":
            try:
                await to_thread.run_sync(service.delete, *asked)
            except RefusedError:
                if service.queue.find(name):
                    raise
        else:
            raise InputError("a study can be cancelled, resumed or deleted.")
        return RedirectResponse("/" if action == "delete" else study_url(name), 303)
