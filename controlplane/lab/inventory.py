"""The inventory of the lab's machines, as an admin would write it for real ones."""

import shlex
from collections.abc import Sequence

import yaml

from controlplane.lab import access, bmc, qemu
from controlplane.lab.layout import INTERFACE, INVENTORY, NETWORK, Container, Machine, Vm

SLOTS = 2
USUAL_IMAGE = "compute"
# Python starts some fifty times slower under emulation.
PATIENCE = {"muster_register_timeout": "10m", "muster_smoke_timeout": "15m", "muster_install_time": "1h"}


class _Vaulted(str):
    """What ansible-vault has encrypted."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(_Vaulted, lambda dumper, text: dumper.represent_scalar("!vault", str(text), "|"))


def write_inventory(machines: Sequence[Machine], public_key: str) -> None:
    draft = INVENTORY.with_suffix(".new")
    draft.write_text(yaml.dump(inventory(machines, public_key), Dumper=_Dumper, sort_keys=False))
    draft.replace(INVENTORY)


def inventory(machines: Sequence[Machine], public_key: str) -> dict[str, object]:
    head, *nodes = machines
    is_slow = any(isinstance(node, Vm) for node in nodes) and qemu.is_emulated()
    return {
        "all": {
            "vars": {
                "muster_cluster": "lab",
                "muster_network": str(NETWORK),
                "muster_interface": INTERFACE,
                "muster_users": [
                    {"name": "ada", "uid": 2001, "admin": True, "ssh_keys": [public_key]},
                    {"name": "bo", "uid": 2002, "ssh_keys": [public_key]},
                ],
                **(PATIENCE if is_slow else {}),
            }
        },
        "head": {"hosts": {head.name: _host(head)}},
        "compute": {
            # Here and not on each host, so that a site's group_vars can name another image.
            "vars": {"muster_slots": SLOTS, "muster_image": USUAL_IMAGE},
            "hosts": {node.name: _host(node) for node in nodes},
        },
    }


def _host(machine: Machine) -> dict[str, object]:
    variables: dict[str, object] = {
        "ansible_host": str(machine.address),
        "ansible_user": "root",
        "ansible_connection": "ssh",
        # Either of these keeps ssh inside the lab. As host variables, they outrank a site's group_vars.
        "ansible_ssh_args": f"-F {access.CONFIG}",
        "ansible_ssh_common_args": f"-o {shlex.quote(f'ProxyCommand={access.PROXY}')}",
        "muster_mac": machine.mac,
    }
    if isinstance(machine, Container) and not machine.imaged:
        return variables
    if machine.name == "n0" or machine.definition != USUAL_IMAGE:
        variables["muster_image"] = machine.definition
    if isinstance(machine, Container):
        return variables | {"muster_boot": "disk", "muster_disk": {"only": True}}
    return variables | _hardware(machine)


def _hardware(vm: Vm) -> dict[str, object]:
    return {
        "ansible_timeout": 60,
        "muster_boot": "disk" if vm.has_disk else "diskless",
        **({"muster_disk": {"serial": vm.serial}} if vm.has_disk else {}),
        "muster_kernel_options": "console=ttyS0",
        "muster_bmc": {
            "protocol": vm.protocol,
            "address": str(vm.bmc_address),
            "user": bmc.USER,
            "password": _Vaulted(bmc.vaulted_password(vm)),
            "firmware": vm.firmware,
            **({"fingerprint": bmc.fingerprint(vm)} if vm.protocol == "redfish" else {}),
        },
    }
