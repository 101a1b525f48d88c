"""The head serves only nodes of its own epoch, and gives up when it learns of a later one."""

import asyncio
import hmac
import secrets
import time

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from controlplane.dispatch.nanny import NannyDispatcher
from controlplane.dispatch.nanny.connection import node_of
from controlplane.head.head import Head
from controlplane.head.jobs import Jobs
from controlplane.head.recovery import Recovery
from controlplane.model.epochs import STAMP_HEADER, Epoch, Testimony, epoch_of, seal
from controlplane.model.errors import Forbidden, MusterError, Unreachable
from controlplane.model.messages import MAX_FRAME

TESTIMONY = "/testimony"


class Superseded(MusterError):
    exit_status = 78  # on which systemd does not start it again

    def __init__(self) -> None:
        super().__init__(
            "this head has been replaced by one that was restored from a backup, and stays stopped; "
            "switch this machine off or, if it is the one to keep, check its clock and restore onto it"
        )


def next_number(after: int = 0) -> int:
    """From the clock, so that two restores of one backup begin two epochs."""
    return max(after + 1, time.time_ns() // 1000)


class Epochs:
    def __init__(self, head: Head, jobs: Jobs) -> None:
        self._head = head
        self.epoch = head.store.document(Epoch) or self._begin()
        if self.epoch.superseded:
            raise Superseded
        self.recovery = Recovery(head, jobs, self.epoch)
        self._stamp = self._sealed(self.epoch.number)
        self._superseded = asyncio.Event()
        nannies = head.dispatchers["nanny"]
        assert isinstance(nannies, NannyDispatcher)
        self._guard(nannies)

    def _guard(self, nannies: NannyDispatcher) -> None:
        @web.middleware
        async def door(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._check(request)
            return await handler(request)

        nannies.secret = self.epoch.secret
        nannies.app.middlewares.append(door)
        nannies.app.router.add_post(TESTIMONY, self._hear)

    async def run(self) -> None:
        await self.recovery.gather()
        await self._superseded.wait()
        await self._head.stored()
        raise Superseded

    def _begin(self) -> Epoch:
        epoch = Epoch(number=next_number(), secret=secrets.token_hex(32))
        self._head.store.save_document(epoch)
        return epoch

    def _sealed(self, number: int) -> str:
        return f"{number}.{seal(self.epoch.secret, number)}"

    def _check(self, request: web.Request) -> None:
        """A nanny takes Unreachable as its cue to testify, and keeps what it wanted to send."""
        stamp = request.headers.get(STAMP_HEADER)
        if stamp == self._stamp and not self.epoch.superseded:
            return
        name = node_of(request, self._head.settings)
        if stamp and (number := epoch_of(stamp)) > self.epoch.number:
            if not hmac.compare_digest(stamp.encode(errors="replace"), self._sealed(number).encode()):
                raise Forbidden("this node has joined another head; remove the file epoch from its state")
            self.epoch.superseded = self._head.stopping = True
            self._head.store.save_document(self.epoch)
            self._superseded.set()
        if self.epoch.superseded:
            raise Unreachable("it has been replaced by a head that was restored from a backup")
        # A nanny of the release before epochs sends no stamp, and cannot testify.
        if request.path != TESTIMONY and (stamp or self.recovery.awaits(name)):
            raise Unreachable("this node must first report what it has run")

    async def _hear(self, request: web.Request) -> web.Response:
        name = node_of(request, self._head.settings)
        body = await request.clone(client_max_size=MAX_FRAME).read()
        has_served = epoch_of(request.headers.get(STAMP_HEADER, "")) in range(1, self.epoch.number)
        if not self.recovery.hear(name, msgspec.json.decode(body, type=Testimony), has_served):
            raise Unreachable("it was restored from a backup, and waits for the other nodes to report")
        await self._head.stored()
        return web.Response(text=self._stamp)
