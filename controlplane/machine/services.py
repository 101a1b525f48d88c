"""Keeps systemd's services running on their current files."""

import hashlib
import time
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from controlplane.machine.changes import Changes, output_of, replace
from controlplane.model.errors import MusterError

# What each service was last started on. Unlike a handler's, a restart is not lost when a run is cut short.
STARTED_ON = "/etc/muster/started"
KEPT = "/var/lib/muster/services"
_PROPERTIES = (
    "LoadState,ActiveState,UnitFileState,NeedDaemonReload,ConditionResult,ConditionTimestampMonotonic"
)


class Service(Struct, frozen=True):
    name: str
    files: dict[str, str]  # their text, by path
    watch: tuple[str, ...] = ()  # other files whose change calls for a restart
    if_installed: bool = False
    format: Literal[1] = 1


def run_service(service: Service, changes: Changes) -> None:
    name, unit = service.name, _unit(service.name)
    if service.if_installed and unit["LoadState"] != "loaded":
        return
    texts = {path: text.rstrip("\n") + "\n" for path, text in service.files.items()}
    former = {path: changes.read(path) for path in texts}
    stale = [path for path, text in texts.items() if changes.write(path, text)]
    changes.files.update(service.watch)
    inputs = "\0".join([*texts.values(), *map(changes.read, service.watch)])
    digest = hashlib.sha256(inputs.encode(errors="surrogateescape")).hexdigest()
    # systemd declines some services, such as chrony in a container, whose clock is not its own.
    declined = unit["ConditionResult"] == "no" and unit["ConditionTimestampMonotonic"] != "0"
    outdated = bool(stale) or changes.read(f"{STARTED_ON}/{name}") != digest

    if unit["UnitFileState"] not in ("enabled", "static"):
        changes.run("systemctl", "enable", "--no-reload", name)
    # Rereading every unit is slow, and a booting machine can spare it: a new unit is found by its name.
    is_new = changes.booting and unit["LoadState"] != "loaded"
    if (_has_units(stale) and not is_new) or unit["NeedDaemonReload"] == "yes":
        changes.run("systemctl", "daemon-reload")
    running = unit["ActiveState"] == "active" or (changes.booting and unit["ActiveState"] == "activating")
    if outdated or not (running or declined):
        since = f"--since=@{time.time():.6f}"
        try:
            changes.run("systemctl", "restart", *["--no-block"] * changes.booting, name)
        except MusterError:
            log = output_of("journalctl", "--unit", name, since, "--lines=15", "--output=cat").strip()
            if running and stale and not changes.booting:
                log += f"\n{_go_back(name, former, changes)}"
            raise MusterError(f"{name} did not start:\n{log}") from None
        if outdated and not changes.rehearsal:
            replace(changes.path(f"{STARTED_ON}/{name}"), digest, 0o644)


def _go_back(name: str, former: dict[str, str], changes: Changes) -> str:
    """A mistake that only the daemon can find, such as a policy's name, must not leave it stopped."""
    for path, text in former.items():
        if text:
            changes.write(path, text)
        else:
            changes.path(path).unlink()
    try:
        changes.run("systemctl", "daemon-reload")
        changes.run("systemctl", "restart", name)
    except MusterError:
        return "It does not start on its former settings either."
    return "It is running again, on its former settings."


def stop_service(name: str, changes: Changes) -> None:
    unit = _unit(name)
    if unit["UnitFileState"] == "enabled" or unit["ActiveState"] == "active":
        changes.run("systemctl", "disable", "--now", name)
    if (record := changes.path(f"{KEPT}/{name}.json")).exists() and not changes.rehearsal:
        record.unlink()


def keep(service: Service, changes: Changes) -> None:
    """Have the service made again when this machine boots a new image."""
    changes.write(
        f"{KEPT}/{service.name}.json", msgspec.json.encode(service).decode(), mode=0o600, secret=True
    )


def kept_services() -> list[Service]:
    return [
        msgspec.json.decode(path.read_bytes(), type=Service) for path in sorted(Path(KEPT).glob("*.json"))
    ]


def _has_units(paths: list[str]) -> bool:
    return any(path.startswith("/etc/systemd/system/") for path in paths)


def _unit(name: str) -> dict[str, str]:
    try:
        shown = output_of("systemctl", "show", f"--property={_PROPERTIES}", name)
    except MusterError:
        raise MusterError("systemd is not running on this machine, and Muster's daemons need it") from None
    return {"UnitFileState": ""} | dict(line.partition("=")[::2] for line in shown.splitlines())
