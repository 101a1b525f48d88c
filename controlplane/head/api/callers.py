"""Who is asking, and the forms in which requests and answers come."""

import asyncio
import os
from typing import NamedTuple, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from controlplane.model.errors import BadInput, Forbidden
from controlplane.model.records import JobRecord, User
from controlplane.model.settings import HeadSettings
from controlplane.system.accounts import user_of
from controlplane.system.sockets import peer_uid

Value = TypeVar("Value")
# For this long a uid is not looked up again, which takes a thread and perhaps a directory server.
USER_LIFE = 1.0


class Caller(NamedTuple):
    user: User
    admin: bool

    def may_see(self, job: JobRecord) -> bool:
        return self.admin or job.owner == self.user

    def must_own(self, job: JobRecord) -> None:
        if not self.may_see(job):
            raise Forbidden(f"job {job.id} belongs to {job.owner.name}; only they and the admins may do that")

    def must_be_admin(self) -> None:
        if not self.admin:
            raise Forbidden(f"that is for admins, and {self.user.name} is not one")


_CALLER = web.RequestKey("caller", Caller)


def identify(settings: HeadSettings) -> Middleware:
    """The kernel says who it is. Nothing in a request does."""

    known: dict[int, User] = {}

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not (connection := request.get_extra_info("socket")):
            raise ConnectionResetError
        if not (user := known.get(uid := peer_uid(connection))):
            user = known[uid] = await asyncio.to_thread(user_of, uid)
            asyncio.get_running_loop().call_later(USER_LIFE, known.pop, uid, None)
        request[_CALLER] = Caller(user, user.uid in (0, os.geteuid()) or user.name in settings.admins)
        return await handler(request)

    return middleware


def caller(request: web.Request) -> Caller:
    return request[_CALLER]


async def body(request: web.Request, kind: type[Value]) -> Value:
    return msgspec.json.decode(await request.read(), type=kind)


def option(request: web.Request, name: str, kind: type[Value], default: Value) -> Value:
    try:
        return msgspec.convert(request.query[name], kind, strict=False) if name in request.query else default
    except msgspec.ValidationError as error:
        raise BadInput(f"{name}: {error}") from None


def answer(value: object = None) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
