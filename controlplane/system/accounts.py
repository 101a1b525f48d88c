"""Users, as NSS knows them, and running things as one."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from controlplane.model.errors import MusterError
from controlplane.model.records import User


class Account(Struct, frozen=True):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str

    @property
    def foreign(self) -> bool:
        """Whether this process must change user to act for it."""
        return self.uid != os.geteuid()

    def command(self, *arguments: str) -> list[str]:
        if not self.foreign:
            return list(arguments)
        groups = ",".join(map(str, self.groups))
        return [
            "setpriv",
            f"--reuid={self.uid}",
            f"--regid={self.gid}",
            f"--groups={groups}",
            "--",
            *arguments,
        ]

    def assume(self) -> None:
        if self.foreign:
            os.setgroups(self.groups)
            os.setgid(self.gid)
            os.setuid(self.uid)

    def give(self, path: os.PathLike[str] | str) -> None:
        if self.foreign:
            os.chown(path, self.uid, self.gid)


def user_of(uid: int) -> User:
    try:
        return User(pwd.getpwuid(uid).pw_name, uid)
    except KeyError:
        raise MusterError(f"uid {uid} has no account on the head") from None


def look_up(user: User, where: str) -> Account:
    """This may wait for a directory server, so daemons call it in a thread."""
    try:
        entry = pwd.getpwnam(user.name)
    except KeyError:
        raise MusterError(f"user {user.name} has no account on {where}") from None
    if entry.pw_uid != user.uid:
        raise MusterError(f"user {user.name} has uid {entry.pw_uid} on {where}, and {user.uid} on the head")
    if os.geteuid() not in (0, user.uid):
        raise MusterError(f"Muster does not run as root on {where}, so it cannot act for {user.name}")
    return Account(
        user.name, user.uid, entry.pw_gid, tuple(os.getgrouplist(user.name, entry.pw_gid)), entry.pw_dir
    )


@contextmanager
def acting_as(user: pwd.struct_passwd) -> Iterator[None]:
    """Files are opened with the user's rights, and the head takes the user for the caller."""
    groups = os.getgroups()
    os.setgroups([])
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)
