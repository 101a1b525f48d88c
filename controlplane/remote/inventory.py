"""How Ansible would log in to the inventory's machines."""

import re
import shlex
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from controlplane.model.errors import BadInput, MusterError, suggest
from controlplane.provision import inventory_source
from controlplane.provision.inventory import Unreadable
from controlplane.provision.inventory_readers import plain
from controlplane.remote.route import Login

# Ansible's names for the settings of its ssh connection, and what ssh calls them.
FLAGS = {"port": "-p", "remote_user": "-l", "private_key_file": "-i"}
ARGUMENTS = ("ssh_args", "ssh_common_args", "ssh_extra_args")
VARIABLES = r"ansible_(connection|(ssh_)?(host|port|user|private_key_file)|ssh_(common_|extra_)?args)"


class Logins:
    def __init__(self, sources: Sequence[Path], vault_ids: Sequence[str]) -> None:
        read = partial(inventory_source.work_out, wanted=_is_of_connection)
        self._hosts, self._groups = inventory_source.load(sources, vault_ids, read)
        self._ansible = threading.Lock()  # it is not made for threads
        if not self._hosts:
            raise BadInput("the inventory has no machines; describe yours in it, or start the lab")

    def expand(self, names: Sequence[str]) -> list[str]:
        """A group stands for its machines."""
        found: list[str] = []
        for name in names:
            if name not in self._hosts and name not in self._groups:
                known = [*self._hosts, *self._groups]
                raise BadInput(f"the inventory has no machine or group {name!r}; {suggest(name, known)}")
            found += [name] if name in self._hosts else plain(self._groups[name])
        if not found:
            raise BadInput(f"the group {names[0]} is empty; name at least one node")
        return found

    def login(self, name: str) -> Login:
        variables = self._hosts[name]
        for variable, value in variables.items():
            if isinstance(value, Unreadable):  # it may be the one that names a proxy
                raise MusterError(f"{variable}: {value.fault}")
        if (kind := str(variables.get("ansible_connection", "ssh"))).rpartition(".")[2] != "ssh":
            raise MusterError(f"the inventory reaches it by {kind}, and not by SSH")
        with self._ansible:
            settings = inventory_source.ssh_settings({"inventory_hostname": name, **variables})
        return Login(str(settings["host"]), _options(settings))


def _is_of_connection(variable: str) -> bool:
    return bool(re.fullmatch(VARIABLES, variable))


def _options(settings: Mapping[str, object]) -> list[str]:
    """In Ansible's order, since ssh takes the first value that it is given."""
    try:
        first, *later = (shlex.split(str(settings[key] or "")) for key in ARGUMENTS)
    except ValueError as error:
        raise MusterError(f"its ansible_ssh_*args cannot be split into words: {error}") from None
    flags = [word for key, flag in FLAGS.items() if settings[key] for word in (flag, str(settings[key]))]
    return [*first, *flags, *later[0], *later[1]]
