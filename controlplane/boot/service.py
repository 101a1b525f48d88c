"""The boot service: two ports, and a watch on diskless nodes' trials."""

import asyncio
import logging
import ssl
import time

from aiohttp import web

from controlplane.boot import power
from controlplane.boot.choices import is_overdue
from controlplane.boot.enrolment import EnrolmentPort
from controlplane.boot.firmware import FirmwarePort
from controlplane.boot.office import BootSettings, Office
from controlplane.model.enrolment import HEAD
from controlplane.model.errors import MusterError
from controlplane.model.machines import BOOT_PORT, ENROL_PORT
from controlplane.system import daemon
from controlplane.system.http import errors_as_text

log = logging.getLogger(__name__)
LARGEST_REQUEST = 2**16
WATCH_EVERY = 5.0


async def serve(settings: BootSettings) -> None:
    tls = daemon.tls(settings.state / HEAD, server=True)
    tls.verify_mode = ssl.CERT_OPTIONAL  # a node that comes to enrol has none yet
    office = Office(settings)
    runners = [
        await _listen(FirmwarePort(office).routes(), settings.host, BOOT_PORT),
        await _listen(EnrolmentPort(office).routes(), settings.host, ENROL_PORT, tls),
    ]
    log.info("Boot service on %s, for %d machines.", settings.host, len(office.ledger.nodes()))
    daemon.ready()
    await daemon.until_stopped(_watch_trials(office))
    for runner in runners:
        await runner.cleanup()


async def _listen(
    routes: list[web.RouteDef], host: str, port: int, tls: ssl.SSLContext | None = None
) -> web.AppRunner:
    app = web.Application(middlewares=[errors_as_text], client_max_size=LARGEST_REQUEST)
    app.router.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, host, port, ssl_context=tls, backlog=1024).start()
    return runner


async def _watch_trials(office: Office) -> None:
    while True:
        await end_overdue_trials(office)
        await asyncio.sleep(WATCH_EVERY)


async def end_overdue_trials(office: Office) -> None:
    """Each is marked before its node is cycled, so that no restart of this service cycles a node twice."""
    overdue = [name for name, node in office.ledger.nodes().items() if is_overdue(node, time.time())]
    await asyncio.gather(*(_send_back(office, name) for name in overdue))


async def _send_back(office: Office, name: str) -> None:
    with office.ledger.changing(name) as node:
        if not (node.trial and is_overdue(node, time.time())):
            return
        node.trial.abandoned = True
    office.note(name, "going back", f"the trial of {node.trial.image[:12]} has passed its deadline")
    try:
        await asyncio.to_thread(power.power, name, "cycle", network_boot=True)
    except MusterError as error:
        office.note(name, "needs a reset", str(error))
