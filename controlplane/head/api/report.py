"""The request for a report."""

import asyncio

from aiohttp import web

from controlplane.head.api.callers import answer, option
from controlplane.head.head import Head
from controlplane.head.report import make_report
from controlplane.model.errors import BadInput


class ReportApi:
    def __init__(self, head: Head) -> None:
        self._head = head
        # However many ask, reports take one thread, and leave the rest to other requests.
        self._turn = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/report", self._report)]

    async def _report(self, request: web.Request) -> web.Response:
        head, last = self._head, None
        if "last" in request.query:
            if not (last := option(request, "last", float, 0.0)) > 0:
                raise BadInput("a report covers a duration above zero")
            # What is forgotten would pass for idleness.
            last = min(last, head.settings.retention)
        async with self._turn:
            slots = {name: node.profile.slots for name, node in head.roster.nodes.items()}
            return await asyncio.to_thread(
                lambda: answer(make_report(head.store, head.settings.cluster, slots, head.now().wall, last))
            )
