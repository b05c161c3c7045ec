"""The page that lists the studies."""

import math
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from hpsearch.service.web.site import Site

_STUDIES_A_PAGE = 50


def add_list_page(router: APIRouter, site: Site) -> None:
    service = site.service

    @router.get("/")
    async def studies(request: Request, page: Annotated[int, Query(ge=1)] = 1) -> Response:
        entries = service.queue.entries()[::-1]
        shown = entries[(page - 1) * _STUDIES_A_PAGE :][:_STUDIES_A_PAGE]
        pages = math.ceil(len(entries) / _STUDIES_A_PAGE)
        return site.page(request, "studies.html", entries=shown, page=page, pages=pages)
