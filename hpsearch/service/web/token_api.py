"""The JSON routes with which an admin adds, lists and revokes tokens."""

from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Depends, Request, Response

from hpsearch.service.users import Users
from hpsearch.service.web.access import user_of
from hpsearch.service.web.api import api_router
from hpsearch.service.web.bodies import NewToken, TokenHolder, message, taking
from hpsearch.utils.errors import RefusedError


async def _only_admins(request: Request) -> None:
    if not user_of(request).is_admin:
        raise RefusedError(403, "only an admin may add, list or revoke tokens.")


def token_routes(users: Users) -> APIRouter:
    router = api_router(Depends(_only_admins))

    @router.get("/tokens")
    async def tokens() -> list[TokenHolder]:
        found = sorted(users.by_digest.values(), key=lambda user: user.name.casefold())
        return [TokenHolder(name=user.name, admin=user.is_admin) for user in found]

    taken: Any = taking(TokenHolder.model_json_schema())

    @router.post("/tokens", status_code=201, openapi_extra=taken)
    async def add(request: Request, response: Response) -> NewToken:
        """Make a token. Only its hash is kept, so this answer cannot be had again."""
        holder = await message(request, TokenHolder)
        user, token = await to_thread.run_sync(users.add, holder.name, holder.admin)
        response.headers["Cache-Control"] = "no-store"
        return NewToken(name=user.name, admin=user.is_admin, token=token)

    @router.delete("/tokens/{name}", status_code=204)
    def revoke(name: str) -> None:
        """End a token and its sessions at once. Its studies go on."""
        users.revoke(name)

    return router
