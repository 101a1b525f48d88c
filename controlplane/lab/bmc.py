"""A VM's BMC: a process at an address of its own, which stays up while the VM is off."""

import hashlib
import secrets
import ssl
import sys
from pathlib import Path

from controlplane.lab import cgroups, ipmi, network
from controlplane.lab.commands import run, wait_until
from controlplane.lab.layout import SWITCH, VAULT_PASSWORD, Vm

USER = "admin"
PORTS = {"ipmi": 623, "redfish": 443}


def folder(vm: Vm) -> Path:
    return vm.folder / "bmc"


def password(vm: Vm) -> str:
    return _secret(folder(vm) / "password")


def vaulted_password(vm: Vm) -> str:
    if not (vaulted := folder(vm) / "password.vault").exists():
        _secret(VAULT_PASSWORD)
        vault = [sys.executable, "-m", "ansible.cli.vault", "encrypt", f"--vault-id=lab@{VAULT_PASSWORD}"]
        vaulted.write_text(run(*vault, "--encrypt-vault-id=lab", "--output=-", script=password(vm)))
    return vaulted.read_text()


def fingerprint(vm: Vm) -> str:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert((folder(vm) / "cert.pem").read_text())).hexdigest()


def make_certificate(place: Path) -> None:
    """Self-signed and for no real name, as BMCs come from the factory."""
    if not (place / "cert.pem").exists():
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-noenc",
            "-keyout",
            f"{place}/key.pem",
        ]
        run("openssl", "req", "-x509", *key, "-subj", "/CN=bmc", "-days", "3650", "-out", place / "cert.pem")


def start(vm: Vm) -> None:
    if cgroups.is_running(name := f"{vm.name}-bmc"):
        return
    folder(vm).mkdir(exist_ok=True)
    address, port = str(vm.bmc_address), PORTS[vm.protocol]
    if vm.protocol == "ipmi":
        chassis = [sys.executable, "-m", ipmi.__name__, vm.name]
        command = ipmi.simulator(folder(vm), address, port, USER, password(vm), chassis)
    else:
        make_certificate(folder(vm))
        command = [sys.executable, "-m", "controlplane.lab.redfish", vm.name]
    cgroups.start(name, [*network.inside(SWITCH), *command], folder(vm) / "log")
    sockets = [*network.inside(SWITCH), "ss", "-Hltun", "src", f"{address}:{port}"]
    wait_until(lambda: bool(run(*sockets)), f"{vm.name}'s BMC to listen; see {folder(vm)}/log")


def _secret(path: Path) -> str:
    if not path.exists():
        (draft := path.with_suffix(".new")).touch(mode=0o600)
        draft.write_text(secrets.token_hex(8))
        draft.replace(path)
    return path.read_text()
