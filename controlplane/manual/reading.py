"""Reads the inventory's variables for the manual, and finds out which texts came from Ansible Vault."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString, is_encrypted_file
from ansible.template import Templar

from controlplane.manual.site import HAS_BMC, VAULTED, Site
from controlplane.provision.inventory import is_checked, members_of
from controlplane.provision.inventory_readers import plain
from controlplane.provision.inventory_values import work_out
from controlplane.provision.inventory_variables import VARIABLES

ANSIBLES_OWN = ("hostvars", "groups", "vars")


def read_host(templar: Templar) -> dict[str, object]:
    """A BMC's settings are not even worked out, so they need no password."""
    given = templar.available_variables
    values = work_out(templar, lambda name: is_checked(name) and name != "muster_bmc")
    vaulted = {text for name in given if name not in ANSIBLES_OWN for text in _vaulted(given[name])}
    return values | {HAS_BMC: "muster_bmc" in given, VAULTED: vaulted}


def site_of_play(templar: Templar, task_vars: Mapping[str, Any]) -> Site:
    def variables(host: str) -> dict[str, Any]:
        given = task_vars["hostvars"].raw_get(host)
        if "muster_plan" not in task_vars:
            return dict(given)
        # The inventory has passed its check, so Muster's other names are what its tasks have registered.
        return {name: given[name] for name in given if name in VARIABLES or not name.startswith("muster_")}

    groups = plain(task_vars["groups"])
    hosts = {
        name: read_host(templar.copy_with_new_env(available_variables=variables(name)))
        for name in members_of(groups)
    }
    return Site(hosts, groups)


def folder_of_play(task_vars: Mapping[str, Any]) -> Path:
    """The site's folder."""
    return Path(task_vars["ansible_config_file"] or "ansible.cfg").absolute().parent


def _vaulted(value: object) -> Iterator[str]:
    if isinstance(value, EncryptedString):
        with suppress(AnsibleError):  # what stays locked cannot get into a page
            yield "".join(str(value)).strip()
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _vaulted(part)
    elif isinstance(value, str | int) and (origin := Origin.get_tag(value)) and _is_encrypted(origin.path):
        yield "".join(str(value)).strip()


@cache
def _is_encrypted(path: str | None) -> bool:
    if not (path and Path(path).is_file()):
        return False
    with Path(path).open("rb") as file:
        return bool(is_encrypted_file(file))
