"""Shared file systems. They go in fstab, in such a way that no boot waits for one."""

from collections.abc import Sequence

from controlplane.machine import blocks
from controlplane.machine.changes import Changes, output_of
from controlplane.machine.disk import DISK
from controlplane.model.errors import MusterError
from controlplane.model.machines import Mount
from controlplane.system.mounts import Mounted, mount_points

FSTAB, BLOCK = "/etc/fstab", "muster_mounts"
HOME = "/home"
PATIENCE = "20"  # seconds


def mount_all(mounts: Sequence[Mount], changes: Changes) -> None:
    before, ours, after = blocks.split(changes.read(FSTAB), BLOCK)
    lines = fstab_lines(mounts, before + after)
    mounted = mount_points()
    outdated = [line.split()[1] for line in ours if line not in lines]
    covered = [mount.path for mount in mounts if _is_on_own_disk(mount.path, mounted)]
    for path in sorted({*outdated, *covered} & mounted.keys(), reverse=True):
        try:
            changes.run("systemctl", "stop", path)
        except MusterError:
            raise MusterError(
                f"{path} is in use, so it cannot be changed; drain this machine, and log out"
            ) from None
        del mounted[path]
    if HOME in outdated and str(DISK) in mounted and all(mount.path != HOME for mount in mounts):
        changes.run("mount", "--bind", f"{DISK}{HOME}", HOME)  # or new homes would not outlive the image
    if changes.write_block(FSTAB, BLOCK, lines):
        changes.run("systemctl", "daemon-reload")
    if missing := [mount.path for mount in mounts if mount.path not in mounted]:
        changes.run("systemctl", "start", "--no-block", *missing)
        if not (changes.booting or changes.rehearsal):
            _wait_for(missing, changes)


def fstab_lines(mounts: Sequence[Mount], others: str) -> list[str]:
    """What the machine's own fstab has already is left to it."""
    rows = [row for row in map(str.split, others.splitlines()) if len(row) > 1 and not row[0].startswith("#")]
    own = {row[1].rstrip("/"): row[0] for row in rows}
    for mount in mounts:
        if own.get(mount.path, mount.source) != mount.source:
            raise MusterError(
                f"{FSTAB} has {own[mount.path]} on {mount.path}, and muster_mounts {mount.source}; remove one"
            )
    return [_line(mount) for mount in mounts if mount.path not in own]


def _line(mount: Mount) -> str:
    # With bg, systemd goes on trying until the server is there.
    ours = {"bind": "bind", "nfs": "bg", "nfs4": "bg"}.get(mount.type, "_netdev")
    options = ",".join(filter(None, (ours, "nofail", "nosuid", "nodev", mount.options)))
    return f"{mount.source} {mount.path} {'none' if mount.type == 'bind' else mount.type} {options} 0 0"


def _is_on_own_disk(path: str, mounted: dict[str, Mounted]) -> bool:
    """As /home is when a disk node boots. systemd would take that for the mount that it is to make."""
    disk = mounted.get(str(DISK))
    return disk is not None and mounted.get(path) == Mounted(disk.device, disk.folder.rstrip("/") + path)


def _wait_for(paths: Sequence[str], changes: Changes) -> None:
    try:
        output_of("timeout", PATIENCE, "systemctl", "start", *paths)
    except MusterError:
        mounted = mount_points()
        changes.warnings += [
            f"{path} is not mounted, and a node takes no work without it; see `systemctl status {path}`"
            for path in paths
            if path not in mounted
        ]
