"""Users' homes and SSH keys. Whatever is inside a home is done as its user, so root may be squashed."""

import os
import pwd
import subprocess
from collections.abc import Sequence
from pathlib import Path

from controlplane.machine.blocks import with_block
from controlplane.machine.changes import Changes, read, replace
from controlplane.model.machines import Account, Mount
from controlplane.system.accounts import acting_as
from controlplane.system.mounts import mount_points

SKELETON = Path("/etc/skel")


def make_homes(users: Sequence[Account], mounts: Sequence[Mount], is_head: bool, changes: Changes) -> None:
    """Shared homes are the head's to look after, and never at boot, which must not wait for a server."""
    avoided = [
        mount.path for mount in mounts if changes.booting or not is_head or not _answers(mount.path, changes)
    ]
    for user in users:
        try:
            account = pwd.getpwnam(user.name)
        except KeyError:  # this is a rehearsal, or its uid is taken
            continue
        home = Path(account.pw_dir)
        if account.pw_uid != user.uid or any(map(home.is_relative_to, avoided)):
            continue
        try:
            if home.is_dir() or _make_home(account, changes):
                _set_keys(account, user.ssh_keys, changes)
        except OSError as error:  # one user's full or locked home must not stop the cluster's set-up
            changes.warnings.append(f"the home and SSH keys of {user.name} were not set up: {error}")


def _answers(path: str, changes: Changes) -> bool:
    if path not in mount_points():
        return False
    probe = subprocess.Popen(
        ["stat", "--file-system", path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        return probe.wait(20) == 0
    except subprocess.TimeoutExpired:
        probe.kill()
        changes.warnings.append(f"{path} does not answer, so any homes in it were left as they are")
        return False


def _make_home(account: pwd.struct_passwd, changes: Changes) -> bool:
    home = Path(account.pw_dir)
    if not changes.rehearsal:
        try:
            home.mkdir(mode=0o700)
            os.chown(home, account.pw_uid, account.pw_gid)
        except PermissionError:
            if home.exists():  # squashed, it is nobody's
                home.rmdir()
            with acting_as(account):
                if not os.access(home.parent, os.W_OK, effective_ids=True):
                    raise PermissionError(
                        f"root cannot make {home} here; make it on the file server"
                    ) from None
                home.mkdir(mode=0o700)
        skeleton = {
            path: path.read_bytes() if path.is_file() else None for path in sorted(SKELETON.rglob("*"))
        }
        with acting_as(account):
            for path, content in skeleton.items():
                copy = home / path.relative_to(SKELETON)
                if content is None:
                    copy.mkdir()
                else:
                    copy.write_bytes(content)
    changes.made.append(f"made {home}")
    return not changes.rehearsal


def _set_keys(account: pwd.struct_passwd, keys: Sequence[str], changes: Changes) -> None:
    """The user's own lines are kept."""
    path = Path(account.pw_dir, ".ssh/authorized_keys")
    with acting_as(account):
        # A user could put a pipe or something huge there, and so hold up a boot.
        if path.exists() and not (path.is_file() and path.stat().st_size < 2**20):
            raise OSError(f"{path} is not a plain file of under 1 MiB")
        if (after := with_block(before := read(path), "muster_users", keys)) != before:
            if not changes.rehearsal:
                path.parent.mkdir(mode=0o700, exist_ok=True)
                replace(path, after, 0o600, durable=bool(before))
            changes.made.append(f"set the SSH keys of {account.pw_name}")
