"""One SSH connection, made when it is needed. Fabric blocks, so it works in threads of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import fabric
import paramiko
from paramiko.hostkeys import InvalidHostKey

from controlplane.dispatch.portable.berth import Dropped
from controlplane.model.errors import MusterError
from controlplane.model.settings import HeadSettings
from controlplane.system import streams
from controlplane.system.files import complaint

Result = TypeVar("Result")
TIMEOUT = 10
WINDOW = 8 * streams.PIECE
SESSIONS = 8  # sshd allows ten on a connection
NO_STATUS = -1

# It would log a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class Link:
    def __init__(self, host: str, port: int, settings: HeadSettings) -> None:
        self.address = host, port
        self._settings = settings
        self._connection: fabric.Connection | None = None
        self._connecting = threading.Lock()
        self._sessions = asyncio.Semaphore(SESSIONS)
        self._threads = ThreadPoolExecutor(2 * SESSIONS)

    async def run(
        self, command: str, feed: streams.Pieces | None = None, urgent: bool = False
    ) -> AsyncGenerator[bytes, None]:
        """Its output. An `urgent` command does not wait for transfers to make room."""
        async with asyncio.Semaphore() if urgent else self._sessions:
            channel, errors = await self._in_thread(self._start, command), bytearray()
            try:
                # If it stops reading, its status will say why.
                with suppress(Dropped):
                    if feed:
                        async for piece in feed:
                            await self._in_thread(channel.sendall, piece)
                    await self._in_thread(channel.shutdown_write)
                while piece := await self._in_thread(_read, channel, errors):
                    yield piece
                status = await self._in_thread(channel.recv_exit_status)
            finally:
                # Before its place is free, or sshd might count it among its ten.
                with suppress(Dropped):
                    await self._in_thread(channel.close)
        if status == NO_STATUS:
            raise Dropped("the connection broke")
        if status:
            raise MusterError(complaint(bytes(errors)) or f"a command failed with status {status}")

    def cut(self) -> None:
        """Whatever is under way ends with Dropped."""
        if self._connection:
            self._connection.close()

    async def _in_thread(self, call: Callable[..., Result], *arguments: object) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)
        except paramiko.BadHostKeyException:
            raise Dropped(f"its host key is not the one in {self._settings.ssh_known_hosts}") from None
        except InvalidHostKey:
            raise Dropped(
                f"{self._settings.ssh_known_hosts} has a line that is not a plain host key"
            ) from None
        except (OSError, EOFError, ValueError, paramiko.SSHException) as error:
            raise Dropped(str(error).removeprefix("[Errno None] ") or "the connection broke") from None

    def _start(self, command: str) -> paramiko.Channel:
        with self._connecting:
            if not (self._connection and self._connection.is_connected):
                self._connection = self._connect()
            transport: paramiko.Transport = self._connection.transport
        channel = transport.open_session(WINDOW, timeout=3 * TIMEOUT)
        channel.exec_command(command)
        return channel

    def _connect(self) -> fabric.Connection:
        settings, (host, port) = self._settings, self.address
        connection = fabric.Connection(
            host,
            settings.ssh_login,
            port,
            # Nothing from the configuration files of whoever runs the head.
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            connect_timeout=TIMEOUT,
            connect_kwargs={"key_filename": [settings.ssh_key], "allow_agent": False, "look_for_keys": False},
        )
        # Fabric would accept any host key.
        connection.client.set_missing_host_key_policy(paramiko.RejectPolicy())
        connection.client.load_system_host_keys(settings.ssh_known_hosts)
        try:
            connection.open()
        except BaseException:
            connection.client.close()
            raise
        connection.transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


def _read(channel: paramiko.Channel, errors: bytearray) -> bytes:
    """Unread errors would fill the window that both streams share."""
    channel.settimeout(1)
    while True:
        try:
            return channel.recv(streams.PIECE)
        except TimeoutError:
            pass
        finally:
            while channel.recv_stderr_ready():
                errors += channel.recv_stderr(streams.PIECE)
                del errors[4096:]
