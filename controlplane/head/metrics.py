"""The head's port for Prometheus: its own metrics, and where the nannies' are. docs/metrics.md lists them."""

import shutil
from collections import Counter
from collections.abc import Iterator

from aiohttp import web
from prometheus_client.core import Metric, SummaryMetricFamily
from yarl import URL

from controlplane.head.head import Head
from controlplane.model.nodes import Liveness
from controlplane.model.records import Outcome, State
from controlplane.system.metrics import answer, gauge, split

UNFINISHED = (State.WAITING, State.RUNNING)


class MetricsPort:
    def __init__(self, head: Head) -> None:
        self._head = head

    async def open(self) -> None:
        app, settings = web.Application(), self._head.settings
        app.router.add_routes([web.get("/metrics", self._metrics), web.get("/targets", self._targets)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, settings.host, settings.metrics_port).start()

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        return await answer(request, [*self._of_nodes(), *self._of_work(), *self._of_storage()])

    async def _targets(self, request: web.Request) -> web.Response:
        """Prometheus's HTTP service discovery. A node that is lost stays, so that it shows as down."""
        return web.json_response(
            [
                {
                    "targets": [URL.build(host=node.profile.host, port=node.profile.port).raw_authority],
                    # Its port may be another after a restart, and its series should not be.
                    "labels": {"instance": name},
                }
                for name, node in self._head.roster.nodes.items()
                # One that is expected, and has never been heard, has no port yet.
                if node.profile.has_nanny and node.profile.port and node.state is not Liveness.LEFT
            ]
        )

    def _of_nodes(self) -> Iterator[Metric]:
        roster, floor, now = self._head.roster, self._head.scheduler.floor, self._head.now().wall
        nodes = roster.nodes.values()
        states = Counter(node.state for node in nodes)
        available = [node for node in nodes if not roster.obstacle(node, now)]
        yield split("nodes", "Nodes in the roster.", "state", {state: states[state] for state in Liveness})
        yield gauge("nodes_available", "Nodes that take work now.", len(available))
        yield gauge("nodes_drained", "Nodes with a drain.", sum(bool(node.drains) for node in nodes))
        yield gauge("slots_busy", "Slots in use.", sum(floor.used[node.name].slots for node in nodes))
        free = sum(max(0, floor.free(node).slots) for node in available)
        yield gauge("slots_free", "Unused slots of the nodes that take work.", free)

    def _of_work(self) -> Iterator[Metric]:
        head, now = self._head, self._head.now().wall
        jobs = [job.record for job in head.scheduler.jobs.values()]
        steps = [step for job in jobs for step in job.steps.values()]
        states = Counter(job.state for job in jobs)
        yield split("jobs", "Unfinished jobs.", "state", {state: states[state] for state in UNFINISHED})
        tasks: dict[str, float] = {state: sum(step.count(state) for step in steps) for state in UNFINISHED}
        yield split("tasks", "Unfinished tasks.", "state", tasks)
        yield gauge("tasks_stalled", "Running tasks that use no CPU.", sum(step.stalled for step in steps))
        oldest = min((job.submitted_at for job in jobs if job.started_at is None), default=now)
        yield gauge("longest_wait_seconds", "The age of the oldest job yet to start.", max(0, now - oldest))
        outcomes: dict[str, float] = {outcome: head.tally.outcomes[outcome] for outcome in Outcome}
        yield split("attempts_total", "Attempts that have ended.", "outcome", outcomes)

    def _of_storage(self) -> Iterator[Metric]:
        head, tally = self._head, self._head.tally
        yield SummaryMetricFamily(
            "muster_commit_seconds", "Commits to the database.", tally.commits, tally.commit_seconds
        )
        yield gauge("database_writable", "0 while commits fail, and nothing starts.", not head.cannot_store)
        free = shutil.disk_usage(head.spool.root).free
        yield gauge("spool_free_bytes", "Room on the head's disk.", free)
