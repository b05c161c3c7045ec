"""The page that lists the studies."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from hpsearch.service.queue.filters import Count, StudyFilter
from hpsearch.service.queue.studies import StudyState
from hpsearch.service.web.site import Site

_STUDIES_A_PAGE = 50


class _Wanted(StudyFilter):
    page: Count = Field(1, ge=1)


def add_list_page(router: APIRouter, site: Site) -> None:
    @router.get("/")
    async def studies(request: Request, wanted: Annotated[_Wanted, Query()]) -> Response:
        entries, offset = site.service.queue.entries()[::-1], (wanted.page - 1) * _STUDIES_A_PAGE
        found = wanted.page_of(entries, site.user(request).name, offset, _STUDIES_A_PAGE + 1)
        filters = wanted.model_dump(mode="json", exclude_defaults=True, exclude={"page"})
        return site.page(
            request,
            "studies.html",
            entries=found[:_STUDIES_A_PAGE],
            has_older=len(found) > _STUDIES_A_PAGE,
            has_any=bool(entries),
            wanted=wanted,
            lacks_clients=site.service.lacks_clients,
            states=list(StudyState),
            page_url=lambda page: f"{site.root}/?{urlencode(filters | {'page': page}, True)}",
        )
