"""Starting and stopping the head."""

import logging
from pathlib import Path

from aiohttp import web

from controlplane.head.api.callers import identify
from controlplane.head.api.catalog import CatalogApi
from controlplane.head.api.holds import HoldsApi
from controlplane.head.api.jobs import JobsApi
from controlplane.head.api.nodes import NodesApi
from controlplane.head.api.report import ReportApi
from controlplane.head.epochs import Epochs
from controlplane.head.fallback import undo_migration
from controlplane.head.head import Head
from controlplane.head.jobs import Jobs
from controlplane.head.retention import expire, make_room
from controlplane.head.yacs import YacsPort
from controlplane.model.jobs import MAX_JOB_BYTES
from controlplane.model.settings import HeadSettings
from controlplane.system import daemon, sockets
from controlplane.system.claims import claim
from controlplane.system.http import errors_as_text

log = logging.getLogger(__name__)


async def serve(settings: HeadSettings) -> None:
    claim(Path(settings.state))
    undo_migration(settings)
    head = Head(settings)
    jobs = Jobs(head)
    epochs = Epochs(head, jobs)
    yacs = [] if settings.yacs_port is None else [YacsPort(head, jobs, settings.yacs_port)]
    for dispatcher in head.dispatchers.values():
        await dispatcher.open()
    if settings.metrics_port is not None:
        from controlplane.head.metrics import MetricsPort

        await MetricsPort(head).open()

    app = web.Application(middlewares=[errors_as_text, identify(settings)], client_max_size=MAX_JOB_BYTES)
    for api in (
        JobsApi(head, jobs),
        NodesApi(head),
        CatalogApi(head),
        ReportApi(head),
        HoldsApi(epochs.recovery),
    ):
        app.router.add_routes(api.routes())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, max_line_size=2**17)
    await runner.setup()
    await web.SockSite(runner, sockets.listen(Path(settings.socket), 0o666)).start()

    log.info(
        "Head of %s, with %d nodes and %d unfinished jobs.",
        settings.cluster,
        len(head.roster.nodes),
        len(head.scheduler.jobs),
    )
    daemon.ready()
    await daemon.until_stopped(
        head.run(),
        head.tick(),
        epochs.run(),
        expire(head),
        make_room(head),
        *(each.run() for each in head.dispatchers.values()),
        *(port.run() for port in yacs),
    )
    await head.stop()
    await runner.cleanup()
