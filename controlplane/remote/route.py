"""How the caller's `ssh` would reach a machine.

Paramiko reads only part of an ssh_config, and a setting that it missed could send a connection elsewhere.
So OpenSSH is asked what it would do, and Fabric is told.
"""

import os
import re
import shlex
import socket
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import paramiko

from controlplane.model.errors import MusterError

CONNECT_TIMEOUT = 15.0
BROKEN = (OSError, EOFError, paramiko.SSHException)


@dataclass(frozen=True)
class Login:
    """What one would type after `ssh`."""

    destination: str
    options: Sequence[str] = ()


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    user: str
    proxy: str | None  # a shell command that carries the connection
    timeout: float
    key_alias: str | None
    known_hosts: tuple[Path, ...]
    identities: tuple[Path, ...]
    identities_only: bool


def route_of(login: Login) -> Route:
    command = ["ssh", "-G", "-T", *login.options, "--", login.destination]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0]
        raise MusterError(f"ssh does not accept its settings: {cause}")
    every: dict[str, list[str]] = defaultdict(list)
    for line in done.stdout.splitlines():
        key, _, value = line.partition(" ")
        every[key].append(value)
    said = {key: values[0] for key, values in every.items() if values[0] != "none"}
    if "revokedhostkeys" in said:
        raise MusterError("RevokedHostKeys is not supported; mark those keys @revoked in known_hosts")
    host, port, user = said["hostname"], said["port"], said["user"]
    tokens = {"%": "%", "h": host, "p": port, "r": user, "n": login.destination, "d": str(Path.home())}
    tokens["k"] = said.get("hostkeyalias", login.destination)

    def expanded(text: str) -> str:
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    proxy = expanded(said["proxycommand"]) if "proxycommand" in said else None
    if "proxyjump" in said:
        proxy = _jump(said["proxyjump"], f"[{host}]:{port}", login.options)
    lists = [said[key] for key in ("userknownhostsfile", "globalknownhostsfile") if key in said]
    return Route(
        host=host,
        port=int(port),
        user=user,
        proxy=proxy,
        timeout=float(said.get("connecttimeout", 0)) or CONNECT_TIMEOUT,
        key_alias=said.get("hostkeyalias"),
        known_hosts=tuple(Path(file) for files in lists for file in re.split(" (?=/)", files)),
        identities=tuple(Path(os.path.expanduser(expanded(file))) for file in every["identityfile"]),  # noqa: PTH111 (it leaves an unknown ~user alone)
        identities_only=said["identitiesonly"] == "yes",
    )


def _jump(hops: str, target: str, options: Sequence[str]) -> str:
    """Of the command line's options, ssh hands only -F on to a jump host."""
    earlier, _, last = hops.rpartition(",")
    command = ["ssh", "-o", "BatchMode=yes", "-W", target, *(["-J", earlier] if earlier else [])]
    for option, following in zip(options, [*options[1:], ""], strict=False):
        if option.startswith("-F"):
            command += ["-F", option[2:] or following]
    return shlex.join([*command, f"ssh://{last}"])


@contextmanager
def dial(route: Route) -> Iterator[socket.socket]:
    """Paramiko's own ProxyCommand has no shell, and spins until its timeout when the proxy ends."""
    if not route.proxy:
        with socket.create_connection((route.host, route.port), route.timeout) as direct:
            direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield direct
        return
    ours, theirs = socket.socketpair()
    with ours, TemporaryFile() as complaints:
        with theirs:
            # In a session of its own, so that it still carries the signal that follows a Ctrl-C.
            proxy = subprocess.Popen(
                f"exec {route.proxy}",
                shell=True,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=complaints,
                start_new_session=True,
            )
        try:
            yield ours
        except BROKEN:
            if said := os.pread(complaints.fileno(), 1024, 0).decode(errors="replace").strip():
                raise MusterError(f"its proxy failed: {said.splitlines()[-1]}") from None
            raise
        finally:
            proxy.kill()
            proxy.wait()
