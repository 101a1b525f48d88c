"""A Fabric connection that follows a route, and logs in with the caller's keys."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import fabric
import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import PublicBlob, UnknownKeyType

from controlplane.model.errors import MusterError
from controlplane.remote.route import Route, dial
from controlplane.remote.trust import Trust

# It would log a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


@contextmanager
def connect(route: Route) -> Iterator[fabric.Connection]:
    trust = Trust(route)
    with dial(route) as sock:
        connection = fabric.Connection(
            route.host,
            route.user,
            route.port,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),  # the route has it all
            connect_timeout=max(1, route.timeout),
            connect_kwargs={
                "sock": sock,
                "banner_timeout": route.timeout,
                "transport_factory": trust.transport,
                "auth_strategy": _CallersKeys(route),
            },
        )
        connection.client.set_missing_host_key_policy(trust)  # Fabric would accept any key
        with closing(connection.client):
            connection.open()
            yield connection


class _CallersKeys:
    """The agent's keys that the settings name, then the named files, then the rest of the agent's."""

    def __init__(self, route: Route) -> None:
        self._route = route

    def authenticate(self, transport: paramiko.Transport) -> None:
        with closing(paramiko.Agent()) as agent:
            named = {_public_half(file) for file in self._route.identities}
            keys: list[paramiko.PKey] = [key for key in agent.get_keys() if key.asbytes() in named]
            keys += filter(None, map(_private_key, self._route.identities))
            if not self._route.identities_only:
                keys += [key for key in agent.get_keys() if key not in keys]
            for key in keys:
                with suppress(paramiko.AuthenticationException):
                    transport.auth_publickey(self._route.user, key)
                if transport.is_authenticated() or not transport.is_active():
                    break
        if not transport.is_authenticated():
            raise MusterError(
                f"it takes none of your keys for {self._route.user}; "
                "load yours with ssh-add, or choose another account with --user"
            )


@cache
def _private_key(file: Path) -> paramiko.PKey | None:
    """With its certificate. One that is locked or lives in a token is for the agent to use."""
    try:
        return paramiko.PKey.from_path(file)
    except (OSError, TypeError, ValueError, UnsupportedAlgorithm, UnknownKeyType, paramiko.SSHException):
        return None


def _public_half(file: Path) -> bytes | None:
    try:
        return PublicBlob.from_file(f"{str(file).removesuffix('.pub')}.pub").key_blob
    except (OSError, ValueError):
        return None
