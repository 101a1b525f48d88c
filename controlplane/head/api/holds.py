"""Requests about the jobs that a restore has held."""

from aiohttp import web

from controlplane.head.api.callers import answer, caller
from controlplane.head.recovery import Recovery


class HoldsApi:
    def __init__(self, recovery: Recovery) -> None:
        self._recovery = recovery

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/holds", self._list), web.delete("/holds/{job:[0-9]{1,18}}", self._release)]

    async def _list(self, request: web.Request) -> web.Response:
        return answer(self._recovery.holds())

    async def _release(self, request: web.Request) -> web.Response:
        caller(request).must_be_admin()
        await self._recovery.release(int(request.match_info["job"]))
        return answer()
