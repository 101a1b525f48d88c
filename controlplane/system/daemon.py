"""What both daemons do to start and to stop."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import ssl
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import uvloop

from controlplane.model.errors import MusterError
from controlplane.model.identity import AUTHORITY, CERTIFICATE, KEY
from controlplane.system.files import trouble

LARGEST_RECORD = 2**14  # of TLS, and a read never gives more than one
_background: set[asyncio.Task[None]] = set()


def run(main: Coroutine[Any, Any, None]) -> None:
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(level=logging.WARNING, format=f"{stamp}%(message)s")
    logging.getLogger("controlplane").setLevel(logging.INFO)
    os.umask(0o022)
    # A head holds a connection for each node, and the usual soft limit is 1024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.get_loop().set_exception_handler(_report)
            runner.run(main)
    except OSError as error:
        raise MusterError(trouble(error)) from None


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # If a dial is given up just as its handshake ends, uvloop still tries to send the last of it.
    if "the handler is closed" not in str(context.get("exception")) or "protocol" not in context:
        loop.default_exception_handler(context)


class _OneRecord(ssl.SSLObject):
    """uvloop asks for 256 KiB at each read. Cut down to a frame, those leave the heap full of holes."""

    def read(self, len: int = 1024, buffer: Any = None) -> bytes:
        return super().read(min(len, LARGEST_RECORD), buffer)


def tls(identity: Path, server: bool) -> ssl.SSLContext:
    """Trusts the cluster's CA and no other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = ssl.CERT_REQUIRED
    context.sslobject_class = _OneRecord
    if server:
        context.num_tickets = 0  # no session is ever resumed, and a restart brings every node's handshake
    try:
        context.load_verify_locations(identity / AUTHORITY)
        context.load_cert_chain(identity / CERTIFICATE, identity / KEY)
    except OSError as error:
        raise MusterError(
            f"{identity} holds no usable identity ({trouble(error)}); site.yml makes one"
        ) from None
    return context


def ready() -> None:
    """Tells systemd, if it asked."""
    # The modules stay for good, and every full collection would look through them again.
    gc.freeze()
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier:
            notifier.sendto(b"READY=1", address.replace("@", "\0", 1) if address[0] == "@" else address)


async def until_stopped(*loops: Coroutine[Any, Any, None]) -> None:
    """Runs them until SIGTERM or SIGINT, or until one ends. They go on while the caller winds down."""
    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    tasks = [asyncio.create_task(loop) for loop in loops]
    _background.update(tasks)
    done, _ = await asyncio.wait(
        [*tasks, asyncio.create_task(stopped.wait())], return_when=asyncio.FIRST_COMPLETED
    )
    for task in done:
        task.result()


def background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """A failure is logged, and the daemon lives on."""

    def finish(task: asyncio.Task[None]) -> None:
        _background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logging.getLogger(__name__).error("%r failed", work, exc_info=error)

    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(finish)
    return task
