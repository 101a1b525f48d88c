"""Requests about nodes."""

import re

from aiohttp import web

from controlplane.dispatch.nanny import NannyDispatcher
from controlplane.head import views
from controlplane.head.api.callers import answer, body, caller, option
from controlplane.head.head import Head
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.messages import Leave
from controlplane.model.nodes import MANUAL, NODE_NAME, Ban, Drain, Liveness, Node
from controlplane.model.records import Ending, Outcome
from controlplane.model.views import NodeAction
from controlplane.roster.criteria import parse_criterion

MAX_CRITERIA = 64
MAX_TEXT = 1000


class NodesApi:
    def __init__(self, head: Head) -> None:
        self._head, self._roster = head, head.roster

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/nodes", self._list),
            web.post("/nodes/report-bad", self._report_bad),
            web.post("/nodes/expect", self._expect),
            web.post("/nodes/drain", self._drain),
            web.post("/nodes/resume", self._resume),
            web.post("/nodes/leave", self._leave),
            web.post("/nodes/forget", self._forget),
            web.get("/blacklist", self._blacklist),
            web.post("/blacklist/add", self._ban),
            web.post("/blacklist/remove", self._pardon),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        typed, info = request.query.getall("match", []), option(request, "info", bool, False)
        if len(typed) > MAX_CRITERIA:
            raise BadInput(f"give at most {MAX_CRITERIA} criteria")
        names = sorted(self._roster.matches.of(frozenset(map(parse_criterion, typed))), key=_naturally)
        nodes = [views.node_view(self._head, self._roster.nodes[name], info) for name in names]
        return answer([node for node in nodes if node.available or not typed])

    async def _blacklist(self, request: web.Request) -> web.Response:
        return answer(
            sorted((node.ban for node in self._roster.nodes.values() if node.ban), key=lambda ban: ban.at)
        )

    async def _report_bad(self, request: web.Request) -> web.Response:
        action, nodes = await self._action(request)
        reason = f"{action.text} (from {caller(request).user.name})"
        return answer({node.name: await self._head.report_bad(node.name, reason) for node in nodes})

    async def _expect(self, request: web.Request) -> web.Response:
        caller(request).must_be_admin()
        names = (await body(request, NodeAction)).nodes
        if odd := [name for name in names if not re.fullmatch(NODE_NAME, name)]:
            raise BadInput(f"{odd[0][:80]!r} cannot be the name of a node")
        for name in names:
            self._head.apply(self._roster.on_expect(name, self._head.now()))
        return await self._stored([self._roster.nodes[name] for name in names])

    async def _drain(self, request: web.Request) -> web.Response:
        action, nodes = await self._order(request)
        by, now = caller(request).user.name, self._head.now().wall
        drain = Drain(action.owner or MANUAL, action.text, now, action.move, by)
        for node in nodes:
            self._head.apply(self._roster.on_drain(node.name, drain))
        return await self._stored(nodes)

    async def _resume(self, request: web.Request) -> web.Response:
        action, nodes = await self._order(request)
        for node in nodes:
            for owner in [action.owner] if action.owner else [MANUAL, "quarantine"]:
                self._head.apply(self._roster.on_resume(node.name, owner))
        return await self._stored(nodes)

    async def _ban(self, request: web.Request) -> web.Response:
        action, nodes = await self._order(request)
        for node in nodes:
            entry = Ban(node.name, action.text, self._head.now().wall, caller(request).user.name)
            self._head.apply(self._roster.on_blacklist(node.name, entry))
        return await self._stored(nodes)

    async def _pardon(self, request: web.Request) -> web.Response:
        _, nodes = await self._order(request)
        for node in nodes:
            if not node.ban:
                raise MusterError(f"{node.name} is not on the blacklist")
        for node in nodes:
            self._head.apply(self._roster.on_blacklist(node.name, None))
        return await self._stored(nodes)

    async def _leave(self, request: web.Request) -> web.Response:
        _, nodes = await self._order(request)
        nannies = self._head.dispatchers["nanny"]
        assert isinstance(nannies, NannyDispatcher)
        unheard = []
        for node in [node for node in nodes if node.state is not Liveness.LEFT]:
            if nannies.send(node.name, Leave()):
                self._head.apply(self._roster.on_leave(node.name, self._head.now()))
            else:
                unheard.append(node.name)
        if unheard:
            others = "; the others are leaving" if len(unheard) < len(nodes) else ""
            raise MusterError(f"no nanny is connected on {', '.join(unheard)}{others}")
        return await self._stored(nodes)

    async def _forget(self, request: web.Request) -> web.Response:
        """The admin's word that the nodes are dead, and all that ran on them."""
        _, nodes = await self._order(request)
        head, tasks = self._head, self._head.scheduler.floor.tasks
        for node in nodes:
            self._roster.must_be_gone(node.name)
            if any(len(task.attempt.nodes) > 1 for task in tasks[node.name].values()):
                raise MusterError(
                    f"a task on several nodes is still being stopped on {node.name}; try again shortly"
                )
        for node in nodes:
            head.apply(self._roster.on_forget(node.name))
            for task in list(tasks[node.name].values()):
                head.ended(task, Ending(Outcome.LOST, f"{node.name} was forgotten"))
            head.scheduler.on_node_back(node.name, set(), head.now().wall)
        return await self._stored(nodes)

    async def _stored(self, nodes: list[Node]) -> web.Response:
        """Answers with the nodes as they then are."""
        await self._head.stored()
        return answer(
            [views.node_view(self._head, node, False) for node in nodes if node.name in self._roster.nodes]
        )

    async def _order(self, request: web.Request) -> tuple[NodeAction, list[Node]]:
        caller(request).must_be_admin()
        return await self._action(request)

    async def _action(self, request: web.Request) -> tuple[NodeAction, list[Node]]:
        action = await body(request, NodeAction)
        if len(action.text) + len(action.owner or "") > MAX_TEXT:
            raise BadInput(f"a reason or a comment may have {MAX_TEXT} characters")
        return action, list({node.name: node for node in map(self._roster.find, action.nodes)}.values())


def _naturally(name: str) -> list[str | int]:
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]+)", name))]
