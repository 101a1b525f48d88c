"""What a nanny tells Prometheus. docs/metrics.md lists it."""

import shutil

from aiohttp import web

from controlplane.nanny.link import Link
from controlplane.system.metrics import answer, gauge


async def report(
    request: web.Request, link: Link, state: str, slots: int, attempts: int, problems: int
) -> web.StreamResponse:
    return await answer(
        request,
        [
            gauge("node_slots", "Slots that the node offers.", slots),
            gauge("node_attempts", "Attempts that it runs, or has yet to hand in.", attempts),
            gauge("node_failing_checks", "Health checks that fail, and so drain it.", problems),
            gauge("node_lease_seconds", "Until its restartable tasks freeze.", link.lease_left()),
            gauge("node_clock_skew_seconds", "How far its clock is ahead of the head's.", link.skew),
            gauge("node_scratch_free_bytes", "Room for tasks' directories.", shutil.disk_usage(state).free),
        ],
    )
