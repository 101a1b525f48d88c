"""Reads an inventory with Ansible's own code, so that it means here what it means to a playbook."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from controlplane.model.errors import BadInput
from controlplane.provision.inventory import Unreadable, is_checked

with warnings.catch_warnings(action="ignore"):  # Ansible imports ciphers that are deprecated
    from ansible import constants
    from ansible.cli import CLI
    from ansible.errors import AnsibleError, AnsibleUndefinedVariable
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import init_plugin_loader
    from ansible.template import Templar
    from ansible.vars.hostvars import HostVars
    from ansible.vars.manager import VariableManager

_VAULT_REMEDY = "give --vault-password-file or --ask-vault-pass"


class Inventory(NamedTuple):
    hosts: dict[str, dict[str, object]]  # Muster's variables and ansible_host, worked out
    groups: dict[str, list[str]]


def load(sources: Sequence[Path], vault_ids: Sequence[str] = ()) -> Inventory:
    """Ansible keeps its plugins and vault secrets in globals, so a process can call this once."""
    named = ", ".join(map(str, sources))
    for source in sources:
        if not source.exists():
            raise BadInput(f"{source}: there is no such file or folder; give the inventory's path with -i")
    # Left to itself, Ansible warns of what it cannot parse and goes on without it.
    constants.INVENTORY_ANY_UNPARSED_IS_FAILED = constants.INVENTORY_UNPARSED_IS_FAILED = True
    init_plugin_loader()
    loader = DataLoader()
    try:
        secrets = [*constants.DEFAULT_VAULT_IDENTITY_LIST, *vault_ids]
        loader.set_vault_secrets(CLI.setup_vault_secrets(loader, secrets, auto_prompt=False))
        inventory = InventoryManager(loader, [str(source) for source in sources])
        manager = VariableManager(loader, inventory)
        HostVars(inventory, manager, loader)  # lets templates use `hostvars`
        hosts = {
            name: _work_out(manager.get_vars(host=host), loader) for name, host in inventory.hosts.items()
        }
    except AnsibleError as error:
        remedy = _VAULT_REMEDY if _is_locked(error) else "correct what Ansible reports"
        raise BadInput(f"{named}: Ansible cannot read this inventory: {_reason(error)}; {remedy}") from None
    return Inventory(hosts, inventory.get_groups_dict())


def _work_out(variables: Mapping[str, Any], loader: Any) -> dict[str, object]:
    templar = Templar(loader, variables)
    values: dict[str, object] = {}
    for name in filter(is_checked, variables):
        try:
            values[name] = templar.resolve_variable_expression(name) if name.isidentifier() else None
        except AnsibleError as error:
            remedy = _VAULT_REMEDY if _is_locked(error) else "correct the template"
            if isinstance(error, AnsibleUndefinedVariable):
                remedy = "define it in the inventory, which is checked before any fact is gathered"
            values[name] = Unreadable(f"{error.message.rstrip('.')}; {remedy}")
    return values


def _is_locked(error: Exception) -> bool:
    return "decrypt" in str(error).lower()


def _reason(error: Any) -> str:
    """Ansible's message, with the file and line if the error or one of its causes has them."""
    cause = error
    while cause and not getattr(getattr(cause, "obj", None), "path", None):
        cause = cause.__context__
    return str(error).rstrip(".") + (f" (at {cause.obj})" if cause else "")
