"""Reads an inventory with Ansible's own code, so that it means here what it means to a playbook."""

import codecs
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from controlplane.model.errors import BadInput
from controlplane.provision.bundle import BUNDLE

# Ansible cannot be imported without a UTF-8 locale, or without a place for files, by default in the home.
os.environ["LC_ALL"] = "C.UTF-8"
os.environ.setdefault("ANSIBLE_LOCAL_TEMP", tempfile.gettempdir())

with warnings.catch_warnings(action="ignore"):  # Ansible imports ciphers that are deprecated
    from ansible import constants
    from ansible.cli import CLI
    from ansible.errors import AnsibleError
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import connection_loader, init_plugin_loader, inventory_loader
    from ansible.template import Templar
    from ansible.vars.hostvars import HostVars
    from ansible.vars.manager import VariableManager

    from controlplane.provision.inventory_values import VAULT_REMEDY, is_locked, work_out

__all__ = ["Inventory", "default_sources", "load", "ssh_settings", "work_out"]
_MARK = "\N{BYTE ORDER MARK}"


class Inventory(NamedTuple):
    hosts: dict[str, dict[str, object]]  # Muster's variables and ansible_host, worked out
    groups: dict[str, list[str]]


def default_sources() -> list[Path]:
    return [Path(source) for source in constants.DEFAULT_HOST_LIST]


def ssh_settings(variables: Mapping[str, object]) -> dict[str, object]:
    """What Ansible's ssh connection makes of a host's variables, ansible.cfg and the environment."""
    connection_loader.get("ssh", class_only=True)
    return dict(constants.config.get_plugin_options("connection", "ssh", variables=variables))


def load(
    sources: Sequence[Path],
    vault_ids: Sequence[str] = (),
    read: Callable[[Templar], dict[str, object]] = work_out,
) -> Inventory:
    """Ansible keeps its plugins and vault secrets in globals, so a process can call this once."""
    named = ", ".join(map(str, sources))
    for source in sources:
        try:
            source.stat()
        except OSError as error:
            raise BadInput(f"{source}: {error.strerror}; give the inventory's path with -i") from None
    # Left to itself, Ansible warns of what it cannot parse and goes on without it.
    constants.INVENTORY_ANY_UNPARSED_IS_FAILED = constants.INVENTORY_UNPARSED_IS_FAILED = True
    init_plugin_loader()
    inventory_loader.add_directory(str(BUNDLE / "plugins/inventory"))  # for a site named from outside it
    loader = DataLoader()
    try:
        secrets = [*constants.DEFAULT_VAULT_IDENTITY_LIST, *vault_ids]
        loader.set_vault_secrets(CLI.setup_vault_secrets(loader, secrets, auto_prompt=False))
        inventory = InventoryManager(loader, [str(source) for source in sources])
        manager = VariableManager(loader, inventory)
        HostVars(inventory, manager, loader)  # lets templates use `hostvars`
        hosts = {
            name: read(Templar(loader, manager.get_vars(host=host))) for name, host in inventory.hosts.items()
        }
    except AnsibleError as error:
        # Ansible names the file that it gave up on last.
        for file in _files(sources):
            if str(error).rstrip(".").endswith(str(file)):
                _refuse_byte_order_mark(file)
        remedy = VAULT_REMEDY if is_locked(error) else "correct what Ansible reports"
        raise BadInput(f"{named}: Ansible cannot read this inventory: {_reason(error)}; {remedy}") from None
    # In INI the mark becomes part of the first host's name, and the host that was meant loses that line.
    for name, host in inventory.hosts.items():
        if name.startswith(_MARK) and name != _MARK:
            _refuse_byte_order_mark(Path(host.vars["inventory_file"]))
    return Inventory(hosts, inventory.get_groups_dict())


def _files(sources: Sequence[Path]) -> list[Path]:
    places = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100 (as Ansible spells them)
    return [
        path
        for place in places
        for path in (place, *place.rglob("*"))
        if os.access(path, os.R_OK) and path.is_file()
    ]


def _refuse_byte_order_mark(file: Path) -> None:
    """Ansible reads no UTF-16, and skips UTF-8's mark only in YAML. A playbook would fail likewise."""
    with file.open("rb") as opened:
        start = opened.read(len(codecs.BOM_UTF8))
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(f"{file}: Ansible cannot read UTF-16; save it as UTF-8 without a BOM")
    if start == codecs.BOM_UTF8 and file.suffix not in constants.YAML_FILENAME_EXTENSIONS:
        raise BadInput(
            f"{file}:1: it starts with a byte order mark, which Ansible takes for text in an INI file; "
            "save it as UTF-8 without a BOM"
        )


def _reason(error: Any) -> str:
    """Ansible's message, with the file and line if the error or one of its causes has them."""
    cause = error
    while cause and not getattr(getattr(cause, "obj", None), "path", None):
        cause = cause.__context__
    return str(error).rstrip(".") + (f" (at {cause.obj})" if cause else "")
